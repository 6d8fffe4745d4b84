"""Gives winners to the launches of `@triton.jit` functions that have no autotuner.

A wrapper around `JITFunction.run` would slow autotuned launches too, and passing many keywords on
costs more than the look-up. So this takes the place of the function that `kernel[grid]` gives.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from tilewright._runtime import hooks, keys
from tilewright._runtime.apply import seeker
from tilewright._runtime.apply.memo import Args, Kwargs, Memo
from tilewright._runtime.apply.table import Sought, WinnerTable, failure
from tilewright._runtime.apply.tally import FAILED, HIT, MISS
from tilewright._runtime.apply.winners import PLAIN
from tilewright_core.spelling import real_config

_LAUNCHER = "_tilewright_launcher"
_Change = tuple[dict[int, Any], Kwargs, Kwargs, Sought | None]
"""A winner's values by position and by keyword, the keywords that it replaces, and its key."""
_NO_CHANGE: _Change = ({}, {}, {}, None)


class _PlainLauncher:
    def __init__(self, jit: Any, table: WinnerTable) -> None:
        self._table, self._seeker = table, seeker.Seeker(jit, PLAIN, table)
        found = self._seeker
        integers = {v for winner in found.winners for v in winner.key.values() if type(v) is int}
        self._memo = Memo(found.names, found.constexprs, found.device, integers=integers)
        self._beneath = getattr(jit, "_library_class", None)

    def with_grid(self, jit: Any, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            run = jit.run if self._beneath is None else self._beneath.run.__get__(jit)
            change = self._memo.get(grid, args, kwargs, _NO_CHANGE)
            by_position, by_keyword, own, sought = change or self._decide(jit, grid, args, kwargs)
            kwargs["grid"] = grid
            kwargs["warmup"] = False
            if sought is None:
                return run(*args, **kwargs)
            changed: Any = args
            if by_position:
                changed = list(args)
                for place, value in by_position.items():
                    changed[place] = value
            kwargs |= by_keyword
            try:
                if hooks.watchers:
                    return hooks.unwatched(run, *changed, **kwargs)
                return run(*changed, **kwargs)
            except Exception as error:
                why = failure(error)
            for name in (*by_keyword, "grid", "warmup"):
                del kwargs[name]
            # If this raises too, the fault is the launch's own, and the winner stays.
            launched = run(*args, grid=grid, warmup=False, **kwargs, **own)
            self._memo.put(grid, args, kwargs | own, _NO_CHANGE)
            self._table.note(FAILED, sought, why)
            return launched

        return launch

    def _decide(self, jit: Any, grid: Any, args: Args, kwargs: Kwargs) -> _Change:
        change = _NO_CHANGE
        try:
            sought = self._seeker.sought(keys.launch_key(jit, grid, args, kwargs))
            if found := self._table.find(sought):
                values = real_config(found[0].config)
                given = enumerate(self._seeker.names[: len(args)])
                by_position = {place: values.pop(name) for place, name in given if name in values}
                own = {name: kwargs[name] for name in values if name in kwargs}
                change = by_position, values, own, sought
                self._table.note(HIT, sought)
            else:
                self._table.note(MISS, sought, self._table.why_not(sought))
        except Exception as error:
            seeker.note_trouble(self._table, jit, error)
        with suppress(Exception):
            self._memo.put(grid, args, kwargs, change)
        return change


class PlainKernels:
    def __init__(self, table: WinnerTable) -> None:
        self._table = table
        self._kinds: tuple[Any, ...] = ()

    def _launcher(self, jit: Any) -> _PlainLauncher | None:
        if _LAUNCHER not in vars(jit):
            try:
                vars(jit)[_LAUNCHER] = _PlainLauncher(jit, self._table)
            except Exception as error:
                vars(jit)[_LAUNCHER] = None
                seeker.note_trouble(self._table, jit, error)
        return vars(jit)[_LAUNCHER]  # type: ignore[no-any-return]

    def install_on_jit(self, kind: Any, existing: bool) -> None:
        self._kinds += (kind,)
        with_grid, launcher_of = kind.__getitem__, self._launcher

        def with_grid_and_winners(jit: Any, grid: Any) -> Any:
            own = jit.__dict__
            launcher = own.get(_LAUNCHER) or launcher_of(jit)
            if not launcher or ("run" in own and hasattr(jit, "_library_class")):
                return with_grid(jit, grid)
            return launcher.with_grid(jit, grid)

        class RunWithWinners(kind):  # type: ignore[misc]
            """For the wrappers that call `run` themselves."""

            def run(self, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
                if warmup or not (launcher := launcher_of(self)):
                    return super().run(*args, grid=grid, warmup=warmup, **kwargs)
                return launcher.with_grid(self, grid)(*args, **kwargs)

        def add_layer(jit: Any) -> None:
            with suppress(Exception):
                if self._table.named(jit.fn.__name__, PLAIN) and type(jit).run is kind.run:
                    jit.__class__ = seeker.with_layer(jit.__class__, RunWithWinners)

        kind.__getitem__ = with_grid_and_winners
        seeker.on_each_instance(kind, add_layer, existing)

    def install_on_heuristics(self, kind: Any) -> None:
        with_grid = kind.__getitem__

        def launch(layer: Any, launcher: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
            """As `Heuristics.run`, for each layer."""
            while type(layer) is kind:
                for name, heuristic in layer.values.items():
                    given = dict(zip(layer.arg_names, args)) if args else {}  # noqa: B905
                    kwargs[name] = heuristic({**kwargs, **given, "grid": grid, "warmup": False})
                layer = layer.fn
            return launcher.with_grid(layer, grid)(*args, **kwargs)

        def with_grid_and_winners(outer: Any, grid: Any) -> Any:
            inner = outer
            while type(inner) is kind and kind.run is run and "run" not in inner.__dict__:
                inner = inner.fn
            is_plain = isinstance(inner, self._kinds) and "run" not in inner.__dict__
            if is_plain and (launcher := inner.__dict__.get(_LAUNCHER) or self._launcher(inner)):
                return partial(launch, outer, launcher, grid)
            return with_grid(outer, grid)

        run = kind.run
        kind.__getitem__ = with_grid_and_winners
