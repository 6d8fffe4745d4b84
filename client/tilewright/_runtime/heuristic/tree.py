"""The code of a generated module whose model is one tree. It imports nothing of ours."""

from collections.abc import Callable, Mapping, Sequence


class _Tree:
    def __init__(self, predict: Callable[..., tuple[float, float]]) -> None:
        self.predict = predict

    def judge(
        self, shape: Mapping[str, float], configs: Sequence[Mapping[str, float]]
    ) -> tuple[list[int], float]:
        """The configs' positions, best first, and the confidence in the first."""
        leaves = [self.predict(shape, config) for config in configs]
        order = sorted(range(len(leaves)), key=lambda i: leaves[i][0])
        return order, leaves[order[0]][1]
