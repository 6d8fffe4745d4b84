"""scikit-learn's trees: fitted and asked on one thread, and flattened for use without it.

Its threads would take the cores that are timing, and on busy cores are slower than one. It loads
in about a second, so only a fit imports it. No other module touches its private names.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Derivatives = Callable[[Floats], tuple[Floats, Floats]]
"""A loss, as its gradient and its Hessian's diagonal at the rows' scores."""

_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class FlatTrees:
    """Trees as arrays with a line for each node. Model files hold them under these names."""

    roots: NDArray[np.intp]
    sides: NDArray[np.int32]
    """The nodes for at most the cut and for above it. They follow it; a leaf leads to itself."""
    columns: NDArray[np.int32]
    values: Floats
    """A leaf's value, or a branch's cut."""

    def is_leaf(self, node: int) -> bool:
        return bool(self.sides[node, 0] == node)

    def predict(self, table: NDArray[Any]) -> Floats:
        """The sum of each row's leaves."""
        total = np.zeros(len(table))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = table[start : start + _ROWS_AT_ONCE]
            at = np.tile(self.roots, (len(rows), 1))
            while True:
                right = np.take_along_axis(rows, self.columns[at], 1) > self.values[at]
                below = np.maximum(at, self.sides[at, right.astype(int)])
                if (below == at).all():
                    break
                at = below
            total[start : start + len(rows)] = self.values[at].sum(1)
        return total


class BoostedTrees:
    """A fitted histogram boosting model."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def predict(self, table: NDArray[Any]) -> Floats:
        """A classifier gives log odds."""
        with one_thread():
            return np.asarray(getattr(self._model, "decision_function", self._model.predict)(table))

    def stages(self, table: NDArray[Any], every: int) -> list[Floats]:
        """The predictions of the first `every` trees, of twice as many, and so on."""
        with one_thread():
            stages = enumerate(self._model.staged_predict(table), 1)
            return [scores for count, scores in stages if count % every == 0]

    def gains(self) -> Floats:
        """For each column, how much its branches cut the loss."""
        nodes = np.concatenate(list(self._nodes()))
        branches = nodes[nodes["is_leaf"] == 0]
        width = self._model.n_features_in_
        return np.bincount(branches["feature_idx"], branches["gain"], width).astype(np.float64)

    def flat(self) -> FlatTrees:
        """Without the constant that all scores start from."""
        trees = list(self._nodes())
        sizes = [len(tree) for tree in trees]
        roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
        leaf = nodes["is_leaf"] > 0
        sides = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
        sides[leaf] = np.flatnonzero(leaf)[:, None]
        values = np.where(leaf, nodes["value"], nodes["num_threshold"])
        return FlatTrees(
            roots, sides.astype(np.int32), nodes["feature_idx"].astype(np.int32), values
        )

    def _nodes(self) -> Iterator[NDArray[Any]]:
        # scikit-learn has no public way to read these trees.
        return (tree.nodes for [tree] in self._model._predictors)


def boost(
    table: NDArray[Any],
    target: ArrayLike,
    seed: int,
    loss: str | Derivatives = "squared_error",
    **options: Any,
) -> BoostedTrees:
    """`options` are those of `HistGradientBoostingRegressor`."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(
        loss=loss if isinstance(loss, str) else _custom(loss),
        early_stopping=False,
        random_state=seed,
        **options,
    )
    return BoostedTrees(_fit(model, table, target))


def boost_classifier(
    table: NDArray[Any], labels: ArrayLike, weights: ArrayLike, seed: int, **options: Any
) -> BoostedTrees:
    """`options` are those of `HistGradientBoostingClassifier`."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(early_stopping=False, random_state=seed, **options)
    return BoostedTrees(_fit(model, table, labels, weights))


def extra_trees(
    table: NDArray[Any], target: ArrayLike, weights: ArrayLike, seed: int, **options: Any
) -> Any:
    """A fitted `ExtraTreesRegressor`, which predicts on one thread by itself."""
    from sklearn.ensemble import ExtraTreesRegressor

    return _fit(ExtraTreesRegressor(random_state=seed, **options), table, target, weights)


def decision_tree(table: NDArray[Any], target: ArrayLike, seed: int, **options: Any) -> Any:
    """A fitted `DecisionTreeRegressor`, which predicts on one thread by itself."""
    from sklearn.tree import DecisionTreeRegressor

    return _fit(DecisionTreeRegressor(random_state=seed, **options), table, target)


def one_thread() -> AbstractContextManager[Any]:
    """Holds scikit-learn, NumPy and SciPy to one thread."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1)
    return limit


@cache
def _thread_pools() -> Any:
    import sklearn.ensemble  # noqa: F401 (only a library that is loaded can be limited)

    return ThreadpoolController()


def _fit(model: Any, *data: ArrayLike) -> Any:
    with one_thread():
        return model.fit(*data)


def _custom(derivatives: Derivatives) -> Any:
    from sklearn._loss.loss import HalfSquaredError

    class CustomLoss(HalfSquaredError):  # type: ignore[misc]
        def gradient_hessian(
            self, raw_prediction: Floats, gradient_out: Any, hessian_out: Any, **_: Any
        ) -> tuple[Any, Any]:
            gradient_out.flat, hessian_out.flat = derivatives(raw_prediction.ravel())
            return gradient_out, hessian_out

    loss = CustomLoss()
    loss.constant_hessian = False
    return loss
