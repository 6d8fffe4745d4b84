"""From timed programs to the `table` and `estimator` parts of a model."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tilewright_core.codec import to_data
from tilewright_core.errors import InputError
from tilewright_core.progress import ignore
from tilewright_core.wording import count
from tilewright_model.graph import sage
from tilewright_model.graph.estimating import fitting, network, rates, table
from tilewright_model.graph.estimating.disk_cache import DiskCache
from tilewright_model.graph.estimating.training_range import FEW_PROGRAMS, REVISION, TrainingRange
from tilewright_model.graph.estimating.work import TRAITS, Work, from_graph
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.program import Graph

HELD_OUT = ("valid", "test")

Progress = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Trained:
    parts: dict[str, Part]
    report: dict[str, Any]
    lines: tuple[str, ...]
    notes: tuple[str, ...]


def train(
    graphs: Iterable[Graph],
    *,
    seed: int = 0,
    steps: int | None = None,
    time_s: float | None = None,
    checkpoint: Path | None = None,
    progress: Progress = ignore,
) -> Trained:
    """Graphs whose split is `valid` or `test` are only scored. `graphs` is gone through once."""
    with closing(DiskCache()) as learnt, closing(DiskCache()) as held:
        sides: dict[str, set[bool]] = {}
        for graph in graphs:
            if not 0 < (graph.time_ns or 0) < math.inf:
                raise InputError(f"{graph.name} has no measured time to learn from.")
            (held if graph.split in HELD_OUT else learnt).append(from_graph(graph))
            sides.setdefault(graph.group, set()).add(graph.split in HELD_OUT)
            progress(0, 1, f"programs read: {len(learnt) + len(held):,}")
        if not learnt:
            raise InputError("No timed program is left to train on: all are `valid` or `test`.")
        # On busy cores, threads that wait for each other are many times slower than one.
        with threadpool_limits(1), torch.random.fork_rng():
            fitted = fit(learnt, seed, steps, time_s, checkpoint, progress)
            scored = {"train": _errors(fitted, learnt), "held_out": _errors(fitted, held)}
        profiled = sum(map(table.is_profiled, learnt))
        report = {
            "programs": len(learnt),
            "profiled": profiled,
            "held_out": len(held),
            "table_entries": len(fitted.table.times_ns),
            "epochs": fitted.epochs,
            "resumed_at_epoch": fitted.resumed_at,
            "median_error": scored,
        }
    lines = [f"Run times: {count(len(learnt), 'program')}, {profiled:,} with a profile."]
    for where, errors in zip(
        ("the training data", f"{len(held):,} held out"), scored.values(), strict=True
    ):
        if errors:
            lines.append(
                f"Median error on {where}: network {errors['network']:.1%}, "
                f"table {errors['table']:.1%}."
            )
    mixed = [group for group, found in sides.items() if group and len(found) > 1]
    return Trained(fitted.parts, report, tuple(lines), tuple(_notes(report, mixed)))


@dataclass(frozen=True, eq=False)
class Fitted:
    network: network.EstimatorNetwork
    table: table.CostTable
    training_range: TrainingRange
    epochs: int
    resumed_at: int

    @property
    def parts(self) -> dict[str, Part]:
        return {
            table.PART: Part(to_data(self.training_range), self.table.arrays),
            network.PART: Part({"epochs": self.epochs}, sage.weights(self.network)),
        }


def fit(
    works: DiskCache,
    seed: int = 0,
    steps: int | None = None,
    time_s: float | None = None,
    checkpoint: Path | None = None,
    progress: Progress = ignore,
) -> Fitted:
    times_ns = np.array([work.time_ns for work in works])
    rates_ns = rates.fit(np.array([work.totals() for work in works]), times_ns)
    torch.manual_seed(seed)
    untrained = _untrained(works, rates_ns).to(sage.device())
    epochs = fitting.epochs_for(len(works), steps)
    run = fitting.EstimatorFit(untrained, works, seed, epochs, time_s or math.inf)
    if checkpoint:
        run.resume(checkpoint)
    resumed_at = run.state.epoch

    def tell() -> None:
        if run.error is not None:
            progress(run.state.epoch, epochs, f"median error {run.error:.1%}")

    run.run(checkpoint, tell)
    seen = {token for work in works for token in np.unique(work.rows["tokens"][:, [0, 2]]).tolist()}
    training_range = TrainingRange(
        REVISION,
        len(works),
        tuple(sorted({work.form for work in works})),
        float(times_ns.min()),
        float(times_ns.max()),
        tuple(sorted(seen)),
    )
    return Fitted(
        run.network, table.build(works, rates_ns), training_range, run.state.epoch, resumed_at
    )


def _untrained(works: Iterable[Work], rates_ns: NDArray[np.float64]) -> network.EstimatorNetwork:
    counts: Counter[int] = Counter()
    low, high = np.full(TRAITS, np.inf), np.full(TRAITS, -np.inf)
    for work in works:
        counts.update(np.unique(work.rows["tokens"]).tolist())
        low = np.minimum(low, work.rows["traits"].min(0, initial=np.inf))
        high = np.maximum(high, work.rows["traits"].max(0, initial=-np.inf))
    if not counts:
        raise InputError("None of the programs to train on computes anything.")
    vocabulary = sorted(token for token, _ in counts.most_common(network.MAX_TOKENS))
    untrained = network.EstimatorNetwork(len(vocabulary))
    untrained.vocabulary.copy_(torch.tensor(vocabulary))
    untrained.limits.copy_(torch.tensor(np.array([low, high])))
    untrained.log_rates.copy_(torch.tensor(np.log(rates_ns)))
    return untrained


def _errors(fitted: Fitted, works: DiskCache) -> dict[str, float] | None:
    if not works:
        return None
    times_ns = np.array([work.time_ns for work in works])
    return {
        name: float(np.median(np.abs([costs(work).time_ns for work in works] / times_ns - 1)))
        for name, costs in (("network", fitted.network.costs), ("table", fitted.table.costs))
    }


def _notes(report: dict[str, Any], mixed: list[str]) -> Iterable[str]:
    if report["resumed_at_epoch"]:
        yield f"The estimator went on from its checkpoint at epoch {report['resumed_at_epoch']:,}."
    if report["programs"] < FEW_PROGRAMS:
        yield "With so few timed programs, trust the estimates only for programs much like them."
    if not report["held_out"]:
        yield "To see the error on new programs, train on a manifest with --hold-out 0.3."
    if mixed:
        yield (
            f"The group {mixed[0]!r:.60} is both trained on and held out, so the held-out error "
            "is lower than new programs will see."
        )
    if report["table_entries"] >= table.MAX_ENTRIES:
        yield f"The table lists only the first {table.MAX_ENTRIES:,} distinct instructions."
