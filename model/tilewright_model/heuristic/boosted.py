"""Boosted trees that score a shape's configs against each other."""

from dataclasses import dataclass

import numpy as np

from tilewright_core.progress import OnProgress, ignore
from tilewright_model import trees
from tilewright_model.heuristic import calibration, chance
from tilewright_model.heuristic.binning import Features
from tilewright_model.heuristic.cases import Split
from tilewright_model.heuristic.chance import Contenders, Node
from tilewright_model.heuristic.examples import Examples
from tilewright_model.heuristic.features import Floats, Formula, parameters_in

_TREES, _LEAVES, _RATE = 300, 40, 0.07
_FOLDS = 4
_STEP = 50
"""The number of trees kept is a multiple of this."""
_SCREENING_TREES = 50
_MAX_WITH_PARAMETERS = 48
"""Such features are worked out for each candidate, so they set the time of a decision."""
_MAX_OF_SHAPE = 96
_TEMPERATURE = 0.025
"""A config that is this much slower than another is wanted `e` times less."""
_STAKES = 0.05
"""A shape counts double when its second-best config is this much slower than its best."""


@dataclass(frozen=True)
class Boosted:
    """A config's score is the sum of its leaves."""

    formulas: tuple[Formula, ...]
    trees: tuple[Node, ...]
    doubt: tuple[Node, ...]
    """Their mean is the chance that the first choice is wrong."""
    threshold: float

    @property
    def settings(self) -> dict[str, int]:
        return {"trees": len(self.trees)}


def learn(
    features: Features, split: Split, seed: int, risk: float, progress: OnProgress = ignore
) -> Boosted:
    """Each quarter of the shapes serves in turn to validate; the model kept is fitted to all four.

    One quarter alone holds too few wrong answers to place the threshold well.
    """
    progress(0.1, "Screening the features")
    features = _screened(features, Examples(split.train, thin=True), seed)
    cases = split.validation + split.train
    losses, contenders = [], []
    for fold in range(_FOLDS):
        progress(0.15 + 0.6 * fold / _FOLDS, f"Validating on part {fold + 1} of {_FOLDS}")
        train = Examples([c for i, c in enumerate(cases) if i % _FOLDS != fold], thin=True)
        model = _fit(features, train, _TREES, _RATE, seed)
        held_out = Examples(cases[fold::_FOLDS])
        bins = features.bins(held_out)
        stages = model.stages(bins, _STEP)
        losses.append([_loss(held_out, scores) for scores in stages])
        contenders.append([Contenders.of(held_out, bins, scores) for scores in stages])
    best = int(np.argmin(np.sum(losses, axis=0)))
    doubt, confidence, wrong = chance.learn([fold[best] for fold in contenders], features, seed)
    threshold = calibration.threshold(confidence, wrong, risk)

    progress(0.8, "Fitting to all parts")
    final = _fit(features, Examples(cases, thin=True), (best + 1) * _STEP, _RATE, seed)
    return Boosted(features.formulas, _nested(final.flat(), features), doubt, threshold)


def _nested(flat: trees.FlatTrees, features: Features) -> tuple[Node, ...]:
    def node(i: int) -> Node:
        if flat.is_leaf(i):
            return float(flat.values[i])
        feature = int(flat.columns[i])
        cut = float(features.cuts[feature][int(flat.values[i])])
        return [feature, cut, *map(node, flat.sides[i])]

    return tuple(map(node, flat.roots))


def _loss(examples: Examples, scores: Floats) -> float:
    wanted, weights = _targets(examples)
    return float(-(weights * wanted * np.log(examples.shares(scores) + 1e-300)).sum())


def _targets(examples: Examples) -> tuple[Floats, Floats]:
    """For each row, the share of its shape's softmax that it should have, and its weight."""
    losses = np.log(examples.slowdown)
    weights = 1 + losses[examples.starts + 1].clip(max=1) / _STAKES
    return examples.shares(-losses / _TEMPERATURE), (weights / weights.mean())[examples.shape_of]


def _fit(
    features: Features, examples: Examples, count: int, rate: float, seed: int
) -> trees.BoostedTrees:
    """Minimises cross-entropy within each shape, so no tree is spent on how slow losers are."""
    wanted, weights = _targets(examples)

    def derivatives(scores: Floats) -> tuple[Floats, Floats]:
        shares = examples.shares(scores)
        return weights * (shares - wanted), weights * shares * (1 - shares) + 1e-4

    return trees.boost(
        features.bins(examples),
        wanted,
        seed,
        loss=derivatives,
        learning_rate=rate,
        max_iter=count,
        max_leaf_nodes=min(_LEAVES, max(8, len(wanted) // 100)),
        min_samples_leaf=min(10, max(2, len(wanted) // 50)),
        l2_regularization=1.0,
        max_features=0.3,
    )


def _screened(features: Features, train: Examples, seed: int) -> Features:
    costly = [bool(parameters_in(formula)) for formula in features.formulas]
    if sum(costly) <= _MAX_WITH_PARAMETERS and costly.count(False) <= _MAX_OF_SHAPE:
        return features
    gains = _fit(features, train, _SCREENING_TREES, 3 * _RATE, seed).gains()
    ranked = np.argsort(-gains, kind="stable").tolist()
    of_shape = [i for i in ranked if not costly[i]][:_MAX_OF_SHAPE]
    return features.only(of_shape + [i for i in ranked if costly[i]][:_MAX_WITH_PARAMETERS])
