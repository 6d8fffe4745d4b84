"""Runs a function that calls a library, with one config put into the launches of one kernel."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime import Autotuner

from tilewright_core.errors import InputError
from tilewright_core.values import Config
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.frontends.gpu.swapping import swap
from tilewright_worker.frontends.triton import options
from tilewright_worker.frontends.triton.layers import Layers

Start = Callable[[Any, Sequence[Any], dict[str, Any]], Any]
"""Launches the bare jitted function, given a grid, the arguments and the keywords.

With None for a grid, it only compiles."""

_picks: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


@functools.lru_cache(maxsize=64)
def takes_kernel(function: Callable[..., Any], inputs: int) -> bool:
    """Whether it is written `(kernel, *inputs)`, and not for the inputs alone."""
    parameters = inspect.signature(function).parameters.values()
    if any(one.kind is one.VAR_POSITIONAL for one in parameters):
        return True
    positional = [one for one in parameters if one.kind < one.VAR_POSITIONAL]
    required = sum(one.default is one.empty for one in positional)
    return required > inputs or any(one.name == "kernel" for one in positional[:1])


def call(
    layers: Layers,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    config: Config,
    reads: set[str],
    start: Start,
    screen: bool = False,
) -> Any:
    """Each launch of the kernel goes to `start`. `reads` gains what the function reads of `config`.

    A value that the function reads is the library's to pass on, and perhaps to adjust. Any other
    takes the place of what the launcher passes.
    """
    tuned, hook = options.keywords(config, layers.arguments), layers.hook(config)
    launches = 0

    def run(*args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        nonlocal launches
        ours = {name: value for name, value in tuned.items() if name not in reads}
        names = layers.arguments[: len(args)]
        args = (*map(ours.get, names, args), *args[len(names) :])
        kwargs = {name: ours.get(name, value) for name, value in kwargs.items()}
        rest = {name: tuned[name] for name in tuned if name not in (*names, *kwargs)}
        # Outside its own benchmarks, an autotuner leaves `reset_to_zero` to the launcher.
        kwargs = layers.apply(args, kwargs, rest, hook, config if screen else None, zero=False)
        launches += not warmup
        return start(None if warmup else grid, args, kwargs)

    wants = inspect.signature(function).parameters.get("config")
    given = {"config": WatchedConfig(config, reads)}
    with ExitStack() as undo:
        swap(undo, Autotuner, run=functools.partialmethod(_untimed, Autotuner.run))
        swap(undo, layers.kernel, run=run)
        if layers.tuner:  # A backward pass may take its tile from here.
            swap(undo, layers.tuner, best_config=layers.as_config(config))
        result = function(*inputs, **given if wants and wants.kind is wants.KEYWORD_ONLY else {})
    if not launches:
        raise InputError(
            f"{function.__name__} never launched {layers.name} for this shape. Call the library "
            "so that it does; for a backward kernel, run the backward pass too."
        )
    return result


def _untimed(tuner: Any, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Another autotuner takes its first config that fits, since its speed plays no part here.

    That choice stays out of its caches.
    """
    bench, found = tuner._bench, False

    def until_one_fits(*args: Any, **kwargs: Any) -> Any:
        nonlocal found
        times = [math.inf] * 3 if found else bench(*args, **kwargs)
        found = found or times[0] < math.inf
        return times

    with ExitStack() as undo:
        own = _picks.setdefault(tuner, {})
        swap(undo, tuner, _bench=until_one_fits, do_bench=_once, cache=own, cache_results=False)
        return run(tuner, *args, **kwargs)


def _once(launch: Callable[[], Any], **_: Any) -> list[float]:
    launch()
    return [1.0] * 3
