"""From one device's sweeps to all that a generated module holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.progress import OnProgress, ignore
from tilewright_core.sweep import Sweep
from tilewright_core.values import Value
from tilewright_model import trees
from tilewright_model.heuristic import boosted, features, nearest_winners, tree, validity, waves
from tilewright_model.heuristic.binning import Features
from tilewright_model.heuristic.cases import Split
from tilewright_model.heuristic.conditions import Domain
from tilewright_model.heuristic.examples import Examples

_REACH = 1.25
"""How far past the smallest and the largest trained size an answer is still given."""


@dataclass(frozen=True)
class Heuristic:
    model: boosted.Boosted | tree.Tree
    validity: validity.Validity
    sizes: dict[str, tuple[float, float]]
    """The range of each numeric key in which it answers."""
    labels: dict[str, list[Value | None]]
    """The values of each other key that it answers for."""
    constant: dict[str, Value]
    """Keys that never varied, which a caller may leave out."""
    untrained: list[int]
    """The configs of `validity` that the model never saw a stable time for."""
    nearest: nearest_winners.NearestWinners | None


def train(
    sweeps: Sequence[Sweep],
    split: Split,
    single_tree: bool,
    seed: int,
    risk: float,
    progress: OnProgress = ignore,
) -> Heuristic:
    """No time of a test shape is fitted, but where a config ran or failed is taken from all."""
    learnt = split.train if single_tree else split.train + split.validation
    progress(0.05, "Making features")
    whole = Examples(split.train)
    if not (formulas := features.propose(whole.shapes, whole.configs)):
        raise InputError("The shapes and the configs do not differ in anything to learn from.")
    model: boosted.Boosted | tree.Tree
    with trees.one_thread():
        cut = Features.cut(formulas + waves.propose(formulas, whole), whole)
        if single_tree:
            progress(0.3, "Growing trees")
            model = tree.learn(cut, whole, Examples(split.validation), seed, risk)
        else:
            model = boosted.learn(cut, split, seed, risk, progress)

    stored = Domain([sweep.answer.shape for sweep in sweeps])
    seen: dict[str, set[Any]] = {k: {case.shape.get(k) for case in learnt} for k in stored.keys}
    valid = validity.learn(sweeps)
    known = {tuple(config.items()) for case in learnt for config in case.configs}
    return Heuristic(
        model,
        valid,
        {key: _reach(min(seen[key]), max(seen[key])) for key in stored.sizes},
        {key: sorted(seen[key], key=repr) for key in stored.labels},
        {k: v for k, v in sweeps[0].answer.shape.items() if len(stored.values[k]) == 1},
        [i for i, config in enumerate(valid.configs) if tuple(config.items()) not in known],
        nearest_winners.learn(sweeps, learnt, valid),
    )


def _reach(low: float, high: float) -> tuple[float, float]:
    if low == high:
        return low, high
    return min(low / _REACH, low * _REACH), max(high / _REACH, high * _REACH)
