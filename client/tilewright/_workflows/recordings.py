"""The recorded spaces in the files that `tilewright replay` is given."""

from collections.abc import Callable
from pathlib import Path

from tilewright._formats import kernel_tuner
from tilewright_core.errors import InputError
from tilewright_core.history import Source
from tilewright_model.graph import reading
from tilewright_model.graph.recorded import MAX_CONFIGS, Recorded, recorded
from tilewright_model.problem import PriorSpec
from tilewright_model.replay import Recording


def space(
    path: Path, graph_name: str, note: Callable[[str], None]
) -> tuple[Recording, Recorded | None]:
    """The space to replay, and its graph if it has one."""
    if not reading.is_graph_file(path):
        if graph_name:
            raise InputError(f"--graph is for a TpuGraphs file, which {path} is not.")
        return load(path), None
    graph = reading.read_one(path, graph_name, max_configs=MAX_CONFIGS)
    if graph.configs and len(graph.configs.rows) > MAX_CONFIGS:
        note(f"The space is a sample of {MAX_CONFIGS:,} of {len(graph.configs.rows):,} runs.")
    found = recorded(graph)
    return found.recording, found


def history(path: Path, replayed: Recording) -> list[Source]:
    """Of a file with several graphs, all but the one that is replayed."""
    if not reading.is_graph_file(path):
        return [load(path).source()]
    graphs = list(reading.read(path, max_configs=MAX_CONFIGS))
    timed = [graph for graph in graphs if graph.configs and len(graph.configs.timed)]
    sources = [recorded(graph).recording.source() for graph in timed or graphs]
    own = replayed.source()
    return [source for source in sources if source != own] or sources


def prior(
    model: Path, path: Path, replayed: Recorded | None, warning: Callable[[str], None]
) -> PriorSpec:
    if replayed is None or replayed.graph.configs is None:
        raise InputError(f"--model is for a TpuGraphs file, which {path} is not.")
    from tilewright_model.graph.ranking.ranker import Ranker
    from tilewright_model.graph.steering import recorded_prior

    graph = replayed.graph
    ranker = Ranker.load(model, replayed.graph.configs.kind)
    if ranker.seen.has(graph):
        known = int(ranker.seen.lines(graph)[list(replayed.lines.values())].sum())
        warning(
            f"{model} was trained on {graph.name}, with up to {known:,} of these "
            f"{len(replayed.lines):,} configs, so the scores flatter it."
        )
    return recorded_prior(ranker, replayed)


def load(path: Path) -> Recording:
    """A Kernel Tuner cache."""
    cache = kernel_tuner.read(path)
    results = ((entry.config, entry.time_ns, entry.cost_s) for entry in cache.entries)
    try:
        return Recording.of(cache.parameters, results, cache.shape, cache.device)
    except InputError as error:
        raise InputError(f"{path} cannot be used. {error}") from None
