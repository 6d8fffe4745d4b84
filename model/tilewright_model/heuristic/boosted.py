"""Boosted trees that score a shape's configs against each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright_model import trees
from tilewright_model.heuristic import calibration, trust
from tilewright_model.heuristic.binning import Bins, Features
from tilewright_model.heuristic.cases import TOLERANCE, Split
from tilewright_model.heuristic.examples import Examples
from tilewright_model.heuristic.features import Floats, Formula, parameters_in

Node = Any
"""A leaf's value, or `[feature, cut, node for at most the cut, node for above it]`."""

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
    """A config's score is the sum of its leaves. Confidence starts from the first one's lead."""

    formulas: tuple[Formula, ...]
    trees: tuple[Node, ...]
    trust: tuple[Node, ...]
    """Their sum is added to the lead. Features -3 to -1 are the leads over three rivals."""
    threshold: float

    @property
    def settings(self) -> dict[str, int]:
        return {"trees": len(self.trees)}


def learn(features: Features, split: Split, seed: int) -> Boosted:
    """Each quarter of the shapes serves in turn to validate; the model kept is fitted to all four.

    One quarter alone holds too few wrong answers to place the threshold well.
    """
    features = _screened(features, Examples(split.train, thin=True), seed)
    cases = split.validation + split.train
    judged = []
    for fold in range(_FOLDS):
        train = Examples([c for i, c in enumerate(cases) if i % _FOLDS != fold], thin=True)
        model = _fit(features, train, _TREES, _RATE, seed)
        held_out = Examples(cases[fold::_FOLDS])
        bins = features.bins(held_out)
        stages = model.stages(bins, _STEP)
        judged.append([_judge(held_out, bins, scores) for scores in stages])
    best = int(np.argmin(np.sum([[stage[0] for stage in fold] for fold in judged], axis=0)))
    leads, firsts, slowdown = (
        np.concatenate([fold[best][i] for fold in judged]) for i in (1, 2, 3)
    )
    folds = np.sort(np.arange(len(cases)) % _FOLDS)
    doubter, confidence = trust.learn(leads, firsts, slowdown, folds, seed)
    threshold = calibration.threshold(confidence, slowdown > TOLERANCE)

    final = _fit(features, Examples(cases, thin=True), (best + 1) * _STEP, _RATE, seed)
    scoring = _nested(final.flat(), features, 0, 1.0)
    adjusting = _nested(doubter.flat(), features, trust.RIVALS, trust.WEIGHT) if doubter else ()
    return Boosted(features.formulas, scoring, adjusting, threshold)


def _nested(
    flat: trees.FlatTrees, features: Features, leads: int, weight: float
) -> tuple[Node, ...]:
    """The table that was fitted had `leads` columns before the features."""

    def node(i: int) -> Node:
        if flat.is_leaf(i):
            return weight * float(flat.values[i])
        feature = int(flat.columns[i]) - leads
        cuts = trust.LEAD_CUTS if feature < 0 else features.cuts[feature]
        return [feature, float(cuts[int(flat.values[i])]), *map(node, flat.sides[i])]

    return tuple(map(node, flat.roots))


def _judge(examples: Examples, bins: Bins, scores: Floats) -> tuple[Any, ...]:
    """The loss, then for each shape its first choice's leads, features and slowdown."""
    wanted, weights = _targets(examples)
    loss = -(weights * wanted * np.log(examples.shares(scores) + 1e-300)).sum()
    order = examples.order(scores)
    first, places = order[examples.starts], np.arange(1, trust.RIVALS + 1)
    rivals = order[(examples.starts[:, None] + places).clip(max=len(order) - 1)]
    exists = places < np.bincount(examples.shape_of)[:, None]
    leads = np.where(exists, scores[first, None] - scores[rivals], trust.NO_RIVAL)
    return loss, leads, bins[first], examples.slowdown[first]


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
