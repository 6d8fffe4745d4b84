"""Generates one function that looks a plain launch up, puts its winner in and calls Triton.

Each Python call or copy of the arguments on that way costs a good part of what the look-up does.
Keywords go on by position where they can, which Triton binds faster. So a launch that anyone else
would see, in a hook or a `run` of their own, does not take the shortcut.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from tilewright._runtime.apply.memo import Form, define, literal
from tilewright._runtime.apply.stand_in import stand_in_for
from tilewright._runtime.apply.table import failure

_FUNCTIONS = """
def shortcuts():
  def with_grid(jit, grid):
   def launch(*args, **kwargs):{body}
   return launch
  def launch(jit, grid, args, kwargs):{body}
  return with_grid, launch
"""
_BODY = """
    if jit is known and kind.run is run and not jit.pre_run_hooks and "run" not in own:
      {forms}
    return slowly(jit, grid, args, kwargs)
"""
_FORM = """
      if {is_like}:
        try:
          {unpacking}
          won, added, sought = decided{number}.get({key}) or ruled_out(args, kwargs)
        except Exception:
          pass
        else:
          if sought is None:
            return run({own})
          try:
            return run({changed}, **added)
          except Exception as error:
            why = failure(error)
          return give_way(jit, grid, args, kwargs, sought, why)
"""


def generate(
    jit: Any, kind: Any, forms: Sequence[Form], tuned: Collection[str], **scope: Any
) -> Any:
    """What `jit[grid]` does, and the same in one step. None if `kind.run` is not Triton's.

    Args:
        tuned: All that any of the kernel's winners sets.
        scope: `device`, `ruled_out`, `slowly` and `give_way`, for the code above.
    """
    if not kind.run.__globals__["__name__"].startswith("triton.runtime."):
        return None
    blocks = [
        _FORM.format(
            number=number,
            is_like=f"len(kwargs) == {len(form.keywords)}" if form.keywords else "not kwargs",
            unpacking=form.unpacking,
            key=form.key,
            own=_arguments(jit, kind, form, ()),
            changed=_arguments(jit, kind, form, tuned),
        )
        for number, form in enumerate(forms)
    ]
    scope |= {f"decided{number}": form.decided for number, form in enumerate(forms)}
    scope |= {"known": jit, "own": vars(jit), "stand_in": stand_in_for(jit, kind)}
    source = _FUNCTIONS.format(body=_BODY.format(forms="".join(blocks)))
    return define("shortcuts", source, kind=kind, run=kind.run, failure=failure, **scope)()


def _arguments(jit: Any, kind: Any, form: Form, tuned: Collection[str]) -> str:
    """Those of Triton's `run`, with the winner's in place of any that are `tuned`."""
    names, count = jit.arg_names, form.count
    given = zip((*names[:count], *form.keywords), form.variables, strict=True)
    values = [(n, f"won.get({literal(n)}, {own})" if n in tuned else own) for n, own in given]
    by_position, keywords = [value for _, value in values[:count]], dict(values[count:])
    set_by_run = kind.run.__code__.co_consts  # A parameter may be called `debug`.
    for name in names[count : jit.fn.__code__.co_argcount]:
        if name not in keywords or name in set_by_run:
            break
        by_position.append(keywords.pop(name))
    still_named = {*keywords, *set_by_run, *set(tuned).difference(names[: len(by_position)])}
    kernel = "stand_in" if still_named.isdisjoint(names) else "jit"
    text = f"*({kernel}, {', '.join(by_position)}), grid=grid, warmup=False"
    by_keyword = ", ".join(f"{literal(name)}: {value}" for name, value in keywords.items())
    return f"{text}, **{{{by_keyword}}}" if keywords else text


@functools.lru_cache(4096)
def namer(heuristics: Any, count: int) -> Callable[..., dict[str, Any]]:
    """What a heuristic is given, for so many positional arguments. It is faster than a `zip`."""
    names = enumerate(heuristics.arg_names[:count])
    named = "".join(f"{literal(name)}: args[{place}], " for place, name in names)
    given = f"{{{named} 'grid': grid, 'warmup': False, **kwargs}}"
    return define("named", f"def named(grid, args, kwargs): return {given}")
