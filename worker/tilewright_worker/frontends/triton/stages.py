"""The two things done with a user's launch function: a dry run that compiles, and the real one."""

import copy
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NoReturn

from triton.runtime import JITFunction

from tilewright_core.errors import InputError, suggestion
from tilewright_core.limits import limits
from tilewright_core.spelling import stored_config
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape, canonical
from tilewright_worker.child.timed_part import TimedPart, with_timed_part
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.frontends.gpu import impersonate
from tilewright_worker.frontends.triton import cache, enclosing, offline, options
from tilewright_worker.frontends.triton.layers import Layers


@dataclass(frozen=True)
class Pinned:
    """Stands for the Triton kernel in a launch function: `kernel[grid](...)` runs one config."""

    config: Config
    _launch: Callable[..., Any]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return partial(self._launch, grid)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError("A Triton launch needs a grid: write kernel[grid](...), not kernel(...).")


@dataclass(frozen=True)
class Stages:
    layers: Layers
    launch: Callable[..., Any]
    inputs: Callable[[Shape, Any], Any]
    max_spill_bytes: int | None

    def compile(self, shape: Shape, config: Config, target: Target) -> bytes:
        from tilewright_worker.frontends.triton.stand_ins import stand_ins

        if target.kind not in ("cuda", "hip"):
            raise InputError(f"Triton compiles for cuda or hip, not for {target.kind}.")
        layers = self.layers
        if not isinstance(layers.jit, JITFunction):
            raise InputError(
                "TRITON_INTERPRET is set, so Triton compiles nothing, and the interpreter is "
                "never timed. Unset the variable."
            )
        entries: cache.Entries = {}
        moot, tuned = self._moot(config), options.keywords(config, layers.arguments)
        room = limits(target)

        def record(source: Any, target: Any, options: dict[str, Any]) -> Any:
            compiled = offline.compile_within(source, target, options, room, self.max_spill_bytes)
            entries[cache.stamp(source, target, options, moot)] = cache.entry(compiled, options)
            return compiled

        jit = cache.rerouted(layers.jit, record)

        def start(grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            _check_grid((1,) if grid is None else grid, self._bound(args, kwargs))
            return jit.run(*args, grid=grid, warmup=True, **kwargs)

        def warm_up(grid: Any, /, *args: Any, **kwargs: Any) -> Any:
            return start(grid, args, layers.apply(args, kwargs, tuned, layers.hook(config), config))

        reads: set[str] = set()
        with impersonate(target), cache.private(keep=False):
            offline.check_options({k: v for k, v in tuned.items() if k not in layers.arguments})
            given = stand_ins(self.inputs, shape, target)
            if enclosing.takes_kernel(self.launch, len(given)):
                self.launch(Pinned(WatchedConfig(config, reads), warm_up), *given)
            else:
                enclosing.call(layers, self.launch, given, config, reads, start, screen=True)
        if not entries:
            raise InputError(
                f"{self.launch.__name__} launched nothing through its first argument. "
                f"Write kernel[grid](...) with that argument, in place of {layers.name}[grid](...)."
                " A function that calls a library takes only the inputs."
            )
        known = [*layers.arguments, *sorted(options.ALL)]
        if unused := sorted(config.keys() - {*known, *reads}):
            raise InputError(
                f"The parameter {unused[0]!r} is not an argument of {layers.name} or an option of "
                f"Triton's, and is never read from the config.{suggestion(unused[0], known)}"
            )
        return cache.pack(entries)

    def build(self, shape: Shape, config: Config, binary: bytes = b"") -> Callable[..., Any]:
        # Configs with one binary are timed once if they agree on every parameter that is read.
        # So the values are taken unseen, and only those that a launch depends on are then read.
        layers = self.layers
        values = dict(dict.items(config)) if isinstance(config, dict) else dict(config)
        moot = self._moot(values)
        for name in values.keys() - moot:
            config.get(name)
        tuned, hook = options.keywords(values, layers.arguments), layers.hook(values)
        jit, loader = _loading(
            layers, canonical(stored_config(values)), binary, moot, self.max_spill_bytes
        )

        def start(grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            launched = jit.run(*args, grid=grid, warmup=grid is None, **kwargs)
            if loader.missed:  # The binary is not what ran, so it cannot stand for any parameter.
                for name in moot:
                    config.get(name)
            return launched

        def launch(grid: Any, /, *args: Any, **kwargs: Any) -> Any:
            return start(grid, args, layers.apply(args, kwargs, tuned, hook))

        pinned, first = Pinned(config, launch), True

        def enclosed(args: Sequence[Any], start: enclosing.Start) -> Any:
            reads: set[str] = set()
            # Other inputs may lead the library to kernels that it has not yet compiled.
            with cache.private(keep=True):
                result = enclosing.call(layers, self.launch, args, values, reads, start)
            for name in reads:
                config.get(name)
            return result

        def timed_part(reload: Callable[[], Any], *args: Any) -> TimedPart | None:
            from tilewright_worker.frontends.triton.recording import record

            whole = enclosing.takes_kernel(self.launch, len(args))
            return None if whole else record(start, partial(enclosed, args), args, reload)

        def run(*args: Any) -> Any:
            nonlocal first
            if not enclosing.takes_kernel(self.launch, len(args)):
                return enclosed(args, start)
            if not first:
                return self.launch(pinned, *args)
            first = False
            # The first launch builds Triton's stubs, and any other kernel that the function uses.
            with cache.private(keep=True):
                return self.launch(pinned, *args)

        return with_timed_part(run, timed_part)

    def _moot(self, config: Config) -> frozenset[str]:
        """The parameters that matter only through the binary."""
        if self.layers.has_callbacks:
            return frozenset()
        return options.CODE_ONLY.intersection(config).difference(self.layers.arguments)

    def _bound(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name. A launch that does not fit them is wrong for every config."""
        named = {key: value for key, value in kwargs.items() if key in self.layers.arguments}
        try:
            bound = self.layers.jit.signature.bind(*args, **named)
        except TypeError as error:
            raise InputError(
                f"The launch and the space do not fit the arguments of {self.layers.name}: {error}."
            ) from None
        bound.apply_defaults()
        return dict(bound.arguments)


def _check_grid(grid: Any, arguments: dict[str, Any]) -> None:
    """Triton looks at the grid only when it launches, so a mistake would wait for the device."""
    sizes = grid(arguments) if callable(grid) else grid
    if not isinstance(sizes, Sized) or not 1 <= len(sizes) <= 3:
        raise InputError(
            f"A grid is a tuple of one to three sizes, such as (blocks,), not {sizes!r:.60}."
        )


@lru_cache(maxsize=32)
def _loading(
    layers: Layers, config: str, binary: bytes, moot: frozenset[str], max_spill_bytes: int | None
) -> tuple[Any, cache.CacheLoader]:
    """Remembered, so that building a config again does not load it again."""

    def compile_here(source: Any, target: Any, options: dict[str, Any]) -> Any:
        room = limits(Target(target.backend, arch=str(target.arch)))
        return offline.compile_within(source, target, options, room, max_spill_bytes)

    loader = cache.CacheLoader(binary, moot, compile_here)
    if not isinstance(layers.jit, JITFunction):
        # Interpreted. A library's launches are caught on the original, so ours go to a copy.
        return copy.copy(layers.jit), loader
    return cache.rerouted(layers.jit, loader), loader
