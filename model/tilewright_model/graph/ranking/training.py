"""From graphs to the `tile` and `layout` parts of a model."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilewright_core.progress import ignore
from tilewright_model.graph import sage
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.program import Graph, Kind
from tilewright_model.graph.ranking import baseline, margin, seen
from tilewright_model.graph.ranking import examples as stored
from tilewright_model.graph.ranking.examples import Example
from tilewright_model.graph.ranking.fitting import RankingFit, RankingState
from tilewright_model.graph.ranking.ranker import REVISION

KINDS: tuple[Kind, ...] = ("tile", "layout")
_FIRST_STEPS, _STEPS_A_GRAPH = 800, {"tile": 40, "layout": 200}
_NARROW, _WIDE, _CONFIGS_FOR_WIDE = 32, 96, 50_000

Progress = Callable[[Kind, float, RankingState], None]


@dataclass(frozen=True)
class Settings:
    steps: int | None = None
    """For each network. By default it grows with the data."""
    time_s: float = math.inf
    """For all the networks together."""
    seed: int = 0
    hold_out: float = 0.0
    """The share of each graph's distinct configs to keep from training."""


def gather(graphs: Iterable[Graph], folder: Path, settings: Settings) -> list[Example]:
    """Puts what there is to learn in `folder`, holding one graph at a time."""
    found = (
        stored.store(graph, folder / str(number), settings.hold_out, settings.seed)
        for number, graph in enumerate(graphs)
    )
    return [example for example in found if example is not None]


def kinds(examples: Sequence[Example]) -> list[Kind]:
    """Those that have training data."""
    return [k for k in KINDS if any(one.kind == k and not one.validates for one in examples)]


def train(
    examples: Sequence[Example],
    folder: Path,
    settings: Settings,
    progress: Progress = ignore,
) -> dict[str, Part]:
    """A part for each kind that has training data. Goes on from any checkpoints in `folder`."""
    by_kind = {kind: [one for one in examples if one.kind == kind] for kind in kinds(examples)}
    return {
        kind: _part(own, folder, settings, settings.time_s / len(by_kind), progress)
        for kind, own in by_kind.items()
    }


def _part(
    examples: Sequence[Example], folder: Path, settings: Settings, time_s: float, progress: Progress
) -> Part:
    kind, learned = examples[0].kind, [example for example in examples if not example.validates]
    configs = sum(example.configs for example in learned)
    width = _WIDE if configs > _CONFIGS_FOR_WIDE else _NARROW
    usual = min(_FIRST_STEPS + _STEPS_A_GRAPH[kind] * len(learned), 100 + 4 * configs)
    steps, halves = settings.steps or usual, margin.halves(examples) if kind == "tile" else []
    # With half of the steps, a half's network goes over each graph as often, and is as bold.
    work = 2 if halves else 1

    def fitted(name: str, own: Sequence[Example], before: float, size: float) -> RankingFit:
        fit = RankingFit(own, width, settings.seed, math.ceil(size * steps), size * time_s / work)
        fit.resume(checkpoint := folder / f"{name}.checkpoint")
        fit.run(checkpoint, lambda: progress(kind, (before + size * fit.done) / work, fit.state))
        return fit

    fit = fitted(kind, examples, 0, 1)
    best, own = fit.best(), Part({})
    if kind == "tile":
        new = margin.challenges(best, [one for one in examples if one.validates])
        for i, half in enumerate(halves):
            network = fitted(f"{kind}-half-{i}", half, 1 + i / 2, 1 / 2).best()
            new += margin.challenges(network, halves[1 - i])
        own = margin.Margin.fit(new, margin.challenges(best, learned)).part()

    listed = learned if configs <= seen.MAX_CONFIGS else []
    keys = np.concatenate([np.zeros(0, np.uint64), *(one.labels()["key"] for one in listed)])
    graphs = np.array([example.key for example in learned], np.uint64)
    record = seen.Seen(np.unique(graphs), np.unique(keys), settings.hold_out, settings.seed)
    facts = {
        "revision": REVISION,
        "width": width,
        "seed": settings.seed,
        "hold_out": settings.hold_out,
        "graphs": len(learned),
        "configs": configs,
        "steps": fit.state.step,
        "kept_step": fit.state.best_step,
        "valid_graphs": len(examples) - len(learned),
        "valid_tau": fit.state.best_tau,
    }
    arrays = sage.weights(best) | record.arrays() | baseline.fit(learned, settings.seed)
    return Part({**facts, **own.settings}, {**arrays, **own.arrays})
