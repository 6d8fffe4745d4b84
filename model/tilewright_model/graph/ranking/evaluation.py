"""A model's order of measured configs, beside simpler ways to order them."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tilewright_model.graph.program import Graph
from tilewright_model.graph.ranking import baseline, metrics, noise, seen
from tilewright_model.graph.ranking.ranker import Ranker

NEW, HELD_OUT, TRAINED = "new graphs", "held-out configs", "trained on"
METHODS = ("model", "trees", "default", "random")


@dataclass(frozen=True)
class Figures:
    top_1: float | None
    """The slowdown of the best of the first so many configs."""
    top_5: float | None
    top_10: float | None
    tau: float | None
    clear_tau: float | None
    """Over the pairs that differ by more than repeats do. None without repeats."""


@dataclass(frozen=True)
class Scored:
    name: str
    collection: str
    split: str
    data: str
    """NEW, HELD_OUT or TRAINED."""
    configs: int
    methods: dict[str, Figures]


@dataclass(frozen=True)
class Summary:
    collection: str
    split: str
    data: str
    graphs: int
    configs: int
    methods: dict[str, Figures]
    """Means over the graphs. A method is here only if every graph has it."""


def score(graph: Graph, ranker: Ranker) -> Scored:
    """Of a graph that the model learned from, only the other configs count, where there are any.

    The graph has at least two timed configs.
    """
    configs = graph.configs
    assert configs is not None
    lines, data = configs.timed, NEW
    if ranker.seen.has(graph):
        fresh = lines[~ranker.seen.lines(graph)[lines]]
        lines, data = (fresh, HELD_OUT) if len(fresh) > 1 else (lines, TRAINED)
    chosen = graph if len(lines) == len(configs.features) else seen.only(graph, lines)
    times, gap = configs.times_ns[lines], noise.repeats_differ_by(configs)

    methods = {"model": _figures(times, ranker.scores(chosen), gap)}
    if data != TRAINED:
        methods["trees"] = _figures(times, baseline.scores(ranker.part, chosen), gap)
    if configs.default is not None and np.isfinite(default := configs.times_ns[configs.default]):
        methods["default"] = Figures(float(default / times.min() - 1), None, None, None, None)
    methods["random"] = _figures(times, np.zeros(len(lines)), gap)
    collection = graph.collection or configs.kind
    return Scored(graph.name, collection, graph.split, data, len(lines), methods)


def summarise(scored: Iterable[Scored]) -> list[Summary]:
    groups: dict[tuple[str, str, str], list[Scored]] = {}
    for one in scored:
        groups.setdefault((one.collection, one.split, one.data), []).append(one)
    return [
        Summary(
            *key,
            graphs=len(group),
            configs=sum(one.configs for one in group),
            methods={
                method: _mean([one.methods[method] for one in group])
                for method in METHODS
                if all(method in one.methods for one in group)
            },
        )
        for key, group in sorted(groups.items())
    ]


def _figures(times: metrics.Values, scores: metrics.Values, gap: float | None) -> Figures:
    top_1, top_5, top_10 = (metrics.slowdown(times, scores, top) for top in (1, 5, 10))
    clear = None if gap is None else metrics.clear_tau(times, scores, gap)
    return Figures(top_1, top_5, top_10, metrics.tau(times, scores), clear)


def _mean(figures: list[Figures]) -> Figures:
    columns = zip(*(vars(one).values() for one in figures), strict=True)
    known = ([value for value in column if value is not None] for column in columns)
    return Figures(*(fmean(values) if values else None for values in known))
