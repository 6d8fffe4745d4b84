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

_Change = tuple[Kwargs, Kwargs, Sought | None]
"""A winner's values, those of them that the launch does not give, and its key."""
_NO_CHANGE: _Change = ({}, {}, None)


class _PlainLauncher:
    """One kernel's winners, and its copies'. It leaves a shortcut on the kernel itself."""

    def __init__(self, jit: Any, table: WinnerTable) -> None:
        self._jit, self._table, self._seeker = jit, table, seeker.Seeker(jit, PLAIN, table)
        found = self._seeker
        integers = {v for winner in found.winners for v in winner.key.values() if type(v) is int}
        self._memo = Memo(found.names, found.constexprs, found.device, None, integers, _NO_CHANGE)
        self._beneath = getattr(jit, "_library_class", None)
        self._forms = self._memo.forms

    def with_grid(self, jit: Any, grid: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._launch(jit, grid, args, kwargs)

    def _launch(self, jit: Any, grid: Any, args: Args, kwargs: Kwargs) -> Any:
        won, _, sought = self._memo.get(grid, args, kwargs) or self._decide(grid, args, kwargs)
        if self._forms is not self._memo.forms:
            with suppress(Exception):
                self._renew_shortcut()
        run = self._run(jit)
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
        return self._give_way(jit, grid, args, kwargs, sought, why)

    def _run(self, jit: Any) -> Any:
        return jit.run if self._beneath is None else self._beneath.run.__get__(jit)

    def _give_way(
        self, jit: Any, grid: Any, args: Args, kwargs: Kwargs, sought: Sought, why: str
    ) -> Any:
        # If this raises too, the fault is the launch's own, and the winner stays.
        launched = self._run(jit)(*args, grid=grid, warmup=False, **kwargs)
        with suppress(Exception):
            self._memo.put(grid, args, kwargs, _NO_CHANGE)
        self._table.note(FAILED, sought, why)
        return launched

    def _decide(self, grid: Any, args: Args, kwargs: Kwargs) -> _Change:
        change = _NO_CHANGE
        try:
            sought = self._seeker.sought(keys.launch_key(self._jit, grid, args, kwargs))
            if found := self._table.find(sought):
                won = real_config(found[0].config)
                given = {*self._seeker.names[: len(args)], *kwargs}
                change = won, {sys.intern(n): won[n] for n in won if n not in given}, sought
                self._table.note(HIT, sought)
            else:
                self._table.note(MISS, sought, self._table.why_not(sought))
        except Exception as error:
            seeker.note_trouble(self._table, self._jit, error)
        with suppress(Exception):
            self._memo.put(grid, args, kwargs, change)
        return change

    def _renew_shortcut(self) -> None:
        self._forms = self._memo.forms
        made = shortcut.generate(
            self._jit,
            self._beneath or type(self._jit),
            self._forms,
            {name for winner in self._seeker.winners for name in winner.config},
            device=self._seeker.device,
            ruled_out=self._memo.ruled_out,
            slowly=self._launch,
            give_way=self._give_way,
        )
        if made:
            self._jit._tilewright_with_grid, self._jit._tilewright_launch = made


class PlainKernels:
    def __init__(self, table: WinnerTable) -> None:
        self._table = table
        self._kinds: tuple[Any, ...] = ()

    def install_on_jit(self, kind: Any, existing: bool) -> None:
        self._kinds += (kind,)
        with_grid = kind.__getitem__

        def first_with_grid(jit: Any, grid: Any) -> Any:
            try:
                jit._tilewright_with_grid = _PlainLauncher(jit, self._table).with_grid
            except Exception as error:
                seeker.note_trouble(self._table, jit, error)
                jit._tilewright_with_grid = with_grid_as_it_is
            return jit._tilewright_with_grid(jit, grid)

        def with_grid_as_it_is(jit: Any, grid: Any) -> Any:
            beneath = getattr(jit, "_library_class", None)
            run = beneath.run.__get__(jit) if beneath else jit.run
            return partial(run, grid=grid, warmup=False)

        def launch(jit: Any, grid: Any, args: Args, kwargs: Kwargs) -> Any:
            return jit._tilewright_with_grid(jit, grid)(*args, **kwargs)

        def with_grid_and_winners(jit: Any, grid: Any) -> Any:
            return jit._tilewright_with_grid(jit, grid)

        class RunWithWinners(kind):  # type: ignore[misc]
            """For the wrappers that call `run` themselves."""

            def __getitem__(self, grid: Any) -> Any:
                if "run" in self.__dict__:  # It comes first, and will call the method below.
                    return with_grid(self, grid)
                return self._tilewright_with_grid(self, grid)

            def run(self, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
                if warmup:
                    return super().run(*args, grid=grid, warmup=warmup, **kwargs)
                return self._tilewright_launch(self, grid, args, kwargs)

        def add_layer(jit: Any) -> None:
            with suppress(Exception):
                if self._table.named(jit.fn.__name__, PLAIN) and type(jit).run is kind.run:
                    jit.__class__ = seeker.with_layer(jit.__class__, RunWithWinners)

        # A kernel's own attributes of these names take their place.
        kind._tilewright_with_grid = staticmethod(first_with_grid)
        kind._tilewright_launch = staticmethod(launch)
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

            def launch(*args: Any, **kwargs: Any) -> Any:
                """As `Heuristics.run`, for each layer."""
                layer = outer
                while layer is not inner:
                    named = shortcut.namer(layer, len(args))
                    for name, heuristic in layer.values.items():
                        kwargs[name] = heuristic(named(grid, args, kwargs))
                    layer = layer.fn
                return inner._tilewright_launch(inner, grid, args, kwargs)

            return launch

        run = kind.run
        kind.__getitem__ = with_grid_and_winners
