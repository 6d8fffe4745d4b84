"""Generates one function that looks a plain launch up, puts its winner in and calls Triton.

Each Python call or copy of the arguments on that way costs a good part of what the look-up does.
Keywords go on by position where they can, which Triton binds faster. So a launch that anyone else
would see, in a hook or a `run` of their own, does not take the shortcut.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from typing import Any

from tilewright._runtime.apply.memo import Form, define, literal

_FUNCTION = """
def with_grid(jit, grid):
  def launch(*args, **kwargs):
    if jit is known and kind.run is run and not jit.pre_run_hooks and "run" not in attributes:
      {forms}
    return slowly(jit, grid, args, kwargs)
  return launch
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
    forms: Sequence[Form], names: Sequence[str], tuned: Collection[str], **scope: Any
) -> Callable[..., Any]:
    """What `kernel[grid]` does, for launches of these forms.

    Args:
        names: The kernel's parameters that may be given by position.
        tuned: All that any of its winners sets.
        scope: The globals that the code above names.
    """
    blocks = [_block(number, form, names, tuned) for number, form in enumerate(forms)]
    scope |= {f"decided{number}": form.decided for number, form in enumerate(forms)}
    return define("with_grid", _FUNCTION.format(forms="".join(blocks)), **scope)


def _block(number: int, form: Form, names: Sequence[str], tuned: Collection[str]) -> str:
    count = len(form.keywords)
    return _FORM.format(
        number=number,
        is_like=f"len(kwargs) == {count}" if count else "not kwargs",
        unpacking=form.unpacking,
        key=form.key,
        own=_arguments(form, names, ()),
        changed=_arguments(form, names, tuned),
    )


def _arguments(form: Form, names: Sequence[str], tuned: Collection[str]) -> str:
    given = zip((*names[: form.count], *form.keywords), form.variables, strict=True)
    values = [(n, f"won.get({literal(n)}, {own})" if n in tuned else own) for n, own in given]
    keywords = dict(values[form.count :])
    by_position = [value for _, value in values[: form.count]]
    by_position += map(keywords.pop, takewhile(keywords.__contains__, names[form.count :]))
    text = f"*(jit, {', '.join(by_position)}), grid=grid, warmup=False"
    by_keyword = ", ".join(f"{literal(name)}: {value}" for name, value in keywords.items())
    return f"{text}, **{{{by_keyword}}}" if keywords else text
