"""CUDA graphs for a captured program whose GPU is not here.

A graph's body runs once, as it is recorded. A replay computes nothing, so whatever the body wrote
is stale, as after a skipped launch.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from tilewright_core.errors import InputError
from tilewright_worker.frontends.gpu import operators
from tilewright_worker.frontends.gpu.swapping import swap


class _Graph:
    def __init__(self, keep_graph: bool = False) -> None:
        self._written: list[dict[str, Any]] = []

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        operators.graph.written = self._written = []

    def capture_end(self) -> None:
        operators.graph.written = None

    def replay(self) -> None:
        for notes in self._written:
            notes["stale"] = True

    def pool(self) -> tuple[int, int]:
        return 0, 0

    def _idle(self, *args: Any) -> None:
        pass

    reset = instantiate = register_generator_state = enable_debug_mode = debug_dump = _idle


class _RefusedGraph(_Graph):
    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        raise InputError(
            "With TRITON_INTERPRET=1 all values are real, and with no GPU a CUDA graph cannot be "
            "replayed to give them. Switch the program's graphs off, or unset the variable."
        )


@contextmanager
def _recording(cuda_graph: _Graph, *args: Any, **kwargs: Any) -> Iterator[None]:
    cuda_graph.capture_begin()
    try:
        yield
    finally:
        cuda_graph.capture_end()


def install(undo: ExitStack, follows_staleness: bool) -> None:
    for module in (torch.cuda, torch.cuda.graphs):
        swap(
            undo,
            module,
            CUDAGraph=_Graph if follows_staleness else _RefusedGraph,
            graph=_recording,
            graph_pool_handle=lambda: (0, 0),
            is_current_stream_capturing=lambda: operators.graph.written is not None,
            make_graphed_callables=lambda callables, *args, **kwargs: callables,
        )
