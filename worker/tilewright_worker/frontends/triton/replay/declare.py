"""A captured kernel's space, compiling, building and launches, as a `Kernel` has them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import JITFunction

from tilewright_core import kernel as core
from tilewright_core.capture import private
from tilewright_core.capture.kernels import Key, KeySpace
from tilewright_core.capture.launch import Launch, Scalar, Tensor
from tilewright_core.capture.source import JitSource
from tilewright_core.rivals import Rivals
from tilewright_core.spelling import real_config
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape
from tilewright_worker.child.blame import on_the_kernel
from tilewright_worker.child.parts import ShapePart
from tilewright_worker.frontends.triton import cache, options
from tilewright_worker.frontends.triton.layers import Layers
from tilewright_worker.frontends.triton.replay import binding, finding
from tilewright_worker.frontends.triton.replay.accesses import Accesses, analyse
from tilewright_worker.frontends.triton.replay.binding import BoundLaunch
from tilewright_worker.frontends.triton.replay.checking import LaunchCheck
from tilewright_worker.frontends.triton.replay.weights import weights
from tilewright_worker.frontends.triton.stages import Pinned, Stages


class Replayer:
    def __init__(self, source: JitSource, folder: Path) -> None:
        self._folder = folder
        self._layers = layers = Layers(finding.jitted(source), own_configs=False)
        # No limit on spills: the config that the program runs may well be over any.
        self._compiling = Stages(layers, _warm_up, lambda s, _: self._key(s).launches, None)
        self._running = replace(self._compiling, launch=_launch)
        self._read = lru_cache(maxsize=8)(lambda items: private.read_key(self._folder, dict(items)))
        self._analysed: dict[str, Accesses] = {}

    def _key(self, shape: Shape) -> Key:
        return self._read(tuple(dict(shape).items()))

    def declared(self, name: str) -> core.Kernel:
        self._kernel = core.kernel(
            space=lambda shape, _: self._key(shape).choices.parameters,
            constraints=lambda shape, _: self._key(shape).choices.constraints,
            default=lambda shape, _: self._key(shape).choices.default,
            inputs=lambda shape, _: _outlines(self._key(shape).launches[0]),
            compile=self._compiling.compile,
            bytes=lambda shape: self._key(shape).mean_bytes,
            device="gpu",
            name=name,
        )(self._build)
        return core.with_parts(core.with_rivals(self._kernel, self._rivals), self._parts)

    def _rivals(self, shape: Shape, target: Target) -> Rivals | None:
        choices = self._key(shape).choices
        return Rivals(choices.rivals, choices.timed) if choices.rivals else None

    def _build(self, shape: Shape, config: Config, binary: bytes = b"") -> Callable[..., Any]:
        # A kernel that makes its own descriptors needs scratch memory, as it did in the program.
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        return _Launcher(self._running.build(shape, config, binary), config)

    def _parts(self, shape: Shape) -> list[ShapePart]:
        key, read_integers = self._key(shape), partial(private.read_integers, self._folder)
        checks = [
            LaunchCheck(launch, self._accesses(launch, key.choices), read_integers)
            for launch in key.launches
        ]
        return [
            ShapePart(name, weight, partial(check.workload, self._kernel, shape))
            for name, weight, check in zip(
                _names(key.launches), weights(key.launches), checks, strict=True
            )
        ]

    def _accesses(self, launch: Launch, space: KeySpace) -> Accesses | None:
        if not isinstance(self._layers.jit, JITFunction):
            return None
        found: list[Accesses] = []

        def note(source: Any, target: Any, options: dict[str, Any]) -> None:
            if (stamp := source.hash()) not in self._analysed:
                self._analysed[stamp] = analyse(source, target, options)
            found.append(self._analysed[stamp])

        with on_the_kernel("Reading the kernel's IR"), cache.private(keep=True):
            jit = cache.rerouted(self._layers.jit, note)
            # With no GPU the program was given its list's first, which an autotuner may skip.
            for config in (space.default, *space.rivals):
                bound = BoundLaunch(launch, binding.without_memory(launch), config)
                tuned = options.keywords(real_config(config), self._layers.arguments)
                with suppress(CompileTimeAssertionFailure):
                    jit.run(grid=bound.grid, warmup=True, **bound.keywords, **tuned)
                    break
        return next(iter(found), None)


@dataclass(frozen=True)
class _Launcher:
    run: Callable[[BoundLaunch], int]
    config: Config

    def bind(self, launch: Launch, *tensors: Any) -> Callable[[], int]:
        return partial(self.run, BoundLaunch(launch, tensors, self.config))

    def __call__(self, launch: Launch, *tensors: Any) -> int:
        return self.bind(launch, *tensors)()


def _launch(kernel: Pinned, bound: BoundLaunch) -> int:
    """Returns a result, for a launch that has no other since its grid is empty."""
    for tensor in bound.zeroed:
        tensor.zero_()
    kernel[bound.grid](**bound.keywords)
    return 0


def _warm_up(kernel: Pinned, *launches: Launch) -> None:
    for launch in launches:
        bound = BoundLaunch(launch, binding.without_memory(launch), kernel.config)
        kernel[bound.grid](**bound.keywords)


def _outlines(launch: Launch) -> tuple[Any, ...]:
    return tuple(map(binding.outline, binding.places(launch)))


def _names(launches: Sequence[Launch]) -> list[str]:
    """Each by the first few arguments in which they differ. One that is alone needs no name."""
    shown = [
        {
            name: f"={given.value}" if isinstance(given, Scalar) else str(list(given.sizes))
            for name, given in launch.original.arguments.items()
            if isinstance(given, Scalar | Tensor)
        }
        for launch in launches
    ]
    counts = Counter(pair for each in shown for pair in each.items())
    differing = [
        [name + text for name, text in each.items() if counts[name, text] < len(shown)]
        for each in shown
    ]
    return [f"the launch with {', '.join(each[:3])}" if each else "" for each in differing]
