"""Gives winners to the launches of `@triton.jit` functions that have no autotuner.

A wrapper around `JITFunction.run` would slow autotuned launches too, and passing many keywords on
costs more than the look-up. So this takes the place of the function that `kernel[grid]` gives.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from tilewright._runtime import hooks, keys
from tilewright._runtime.apply import seeker, shortcut
from tilewright._runtime.apply.memo import Args, Kwargs, Memo
from tilewright._runtime.apply.table import Sought, WinnerTable, failure
from tilewright._runtime.apply.tally import FAILED, HIT, MISS
from tilewright._runtime.apply.winners import PLAIN
from tilewright_core.spelling import real_config

_LAUNCHER = "_tilewright_launcher"
_Change = tuple[Kwargs, Kwargs, Sought | None]
"""A winner's values, those of them that the launch does not give, and its key."""
_NO_CHANGE: _Change = ({}, {}, None)


class _PlainLauncher:
    def __init__(self, jit: Any, table: WinnerTable) -> None:
        self.jit, self._table, self._seeker = jit, table, seeker.Seeker(jit, PLAIN, table)
        found = self._seeker
        integers = {v for winner in found.winners for v in winner.key.values() if type(v) is int}
        self._memo = Memo(found.names, found.constexprs, found.device, None, integers, _NO_CHANGE)
        self._beneath = getattr(jit, "_library_class", None)
        self._forms = self._memo.forms
        self.with_grid: Callable[[Any], Any] = self._with_grid
        """A shortcut takes its place, once there has been a launch."""

    def _with_grid(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._slowly(grid, args, kwargs)

    def _slowly(self, grid: Any, args: Args, kwargs: Kwargs) -> Any:
        won, _, sought = self._memo.get(grid, args, kwargs) or self._decide(grid, args, kwargs)
        if self._forms is not self._memo.forms:
            with suppress(Exception):
                self._renew_shortcut()
        run = self._run()
        if sought is None:
            return run(*args, grid=grid, warmup=False, **kwargs)
        values, changed = dict(won), list(args)
        for place, name in enumerate(self._seeker.names[: len(args)]):
            if name in values:
                changed[place] = values.pop(name)
        if hooks.watchers:
            run = partial(hooks.unwatched, run)
        try:
            return run(*changed, grid=grid, warmup=False, **kwargs | values)
        except Exception as error:
            why = failure(error)
        return self._give_way(grid, args, kwargs, sought, why)

    def _run(self) -> Any:
        return self.jit.run if self._beneath is None else self._beneath.run.__get__(self.jit)

    def _give_way(self, grid: Any, args: Args, kwargs: Kwargs, sought: Sought, why: str) -> Any:
        # If this raises too, the fault is the launch's own, and the winner stays.
        launched = self._run()(*args, grid=grid, warmup=False, **kwargs)
        with suppress(Exception):
            self._memo.put(grid, args, kwargs, _NO_CHANGE)
        self._table.note(FAILED, sought, why)
        return launched

    def _decide(self, grid: Any, args: Args, kwargs: Kwargs) -> _Change:
        change = _NO_CHANGE
        try:
            sought = self._seeker.sought(keys.launch_key(self.jit, grid, args, kwargs))
            if found := self._table.find(sought):
                won = real_config(found[0].config)
                given = {*self._seeker.names[: len(args)], *kwargs}
                change = won, {sys.intern(n): won[n] for n in won if n not in given}, sought
                self._table.note(HIT, sought)
            else:
                self._table.note(MISS, sought, self._table.why_not(sought))
        except Exception as error:
            seeker.note_trouble(self._table, self.jit, error)
        with suppress(Exception):
            self._memo.put(grid, args, kwargs, change)
        return change

    def _renew_shortcut(self) -> None:
        jit, kind = self.jit, self._beneath or type(self.jit)
        self._forms = forms = self._memo.forms
        if kind.run.__globals__["__name__"].startswith("triton.runtime."):
            self.with_grid = shortcut.generate(
                forms,
                self._seeker.names[: jit.fn.__code__.co_argcount],
                {name for winner in self._seeker.winners for name in winner.config},
                jit=jit,
                attributes=vars(jit),
                kind=kind,
                run=kind.run,
                device=self._seeker.device,
                ruled_out=self._memo.ruled_out,
                slowly=self._slowly,
                give_way=self._give_way,
                failure=failure,
            )


class PlainKernels:
    def __init__(self, table: WinnerTable) -> None:
        self._table = table
        self._kinds: tuple[Any, ...] = ()

    def _launcher(self, jit: Any) -> _PlainLauncher | None:
        known = vars(jit).get(_LAUNCHER)
        if _LAUNCHER not in vars(jit) or (known and known.jit is not jit):  # It may be a copy.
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
            launcher = own.get(_LAUNCHER)
            if launcher is None or launcher.jit is not jit:
                launcher = launcher_of(jit)
            if not launcher or ("run" in own and hasattr(jit, "_library_class")):
                return with_grid(jit, grid)
            return launcher.with_grid(grid)

        class RunWithWinners(kind):  # type: ignore[misc]
            """For the wrappers that call `run` themselves."""

            def run(self, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
                if warmup or not (launcher := launcher_of(self)):
                    return super().run(*args, grid=grid, warmup=warmup, **kwargs)
                return launcher.with_grid(grid)(*args, **kwargs)

        def add_layer(jit: Any) -> None:
            with suppress(Exception):
                if self._table.named(jit.fn.__name__, PLAIN) and type(jit).run is kind.run:
                    jit.__class__ = seeker.with_layer(jit.__class__, RunWithWinners)

        kind.__getitem__ = with_grid_and_winners
        seeker.on_each_instance(kind, add_layer, existing)

    def install_on_heuristics(self, kind: Any) -> None:
        with_grid = kind.__getitem__

        def with_grid_and_winners(outer: Any, grid: Any) -> Any:
            inner = outer
            while type(inner) is kind and kind.run is run and "run" not in inner.__dict__:
                inner = inner.fn
            if not isinstance(inner, self._kinds) or "run" in inner.__dict__:
                return with_grid(outer, grid)
            launcher = inner.__dict__.get(_LAUNCHER)
            if launcher is None or launcher.jit is not inner:
                launcher = self._launcher(inner)
            if not launcher:
                return with_grid(outer, grid)

            def launch(*args: Any, **kwargs: Any) -> Any:
                """As `Heuristics.run`, for each layer."""
                layer = outer
                while layer is not inner:
                    for name, heuristic in layer.values.items():
                        given = {"grid": grid, "warmup": False}
                        given.update(zip(layer.arg_names, args))  # noqa: B905
                        given |= kwargs
                        kwargs[name] = heuristic(given)
                    layer = layer.fn
                return launcher.with_grid(grid)(*args, **kwargs)

            return launch

        run = kind.run
        kind.__getitem__ = with_grid_and_winners
