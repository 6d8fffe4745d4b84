"""The picks made before there is anything to learn from. Needs no torch."""

import numpy as np

from tilewright_core.sampling import Rows
from tilewright_model.problem import Problem
from tilewright_model.search import encoding

# The picks come from a sample of this size; comparing all of it with itself takes milliseconds.
_SAMPLE = 400
# Keeps a config that repeats another's features from dividing by zero.
_NOISE = 0.02


def design(problem: Problem, rows: Rows, taken: Rows, count: int, rng: np.random.Generator) -> Rows:
    """The `count` of `rows` that, beside `taken`, say the most about all the others."""
    encode = encoding.encoder(problem.space, problem.settings)
    penalty = problem.settings.initial_awkward_penalty
    awkwardness = encoding.features(problem.space, problem.settings).awkwardness(rows)
    draw = rng.gumbel(size=len(rows)) - penalty * awkwardness
    sample = rows[np.argsort(-draw)[: max(_SAMPLE, count)]]
    if count > _SAMPLE // 2:
        return sample[:count]
    taken = taken[-_SAMPLE // 2 :]
    x = encode(np.concatenate([sample, taken]))
    # einsum, because NumPy's matrix product would start threads on cores that are timing.
    dots = np.einsum("ik,jk->ij", x, x)
    distance = np.sqrt((dots.diagonal()[:, None] + dots.diagonal() - 2 * dots).clip(0))
    covariance = (1 + distance) * np.exp(-distance)

    def learn(i: int) -> None:
        covariance[:] -= np.outer(covariance[i], covariance[i] / (covariance[i, i] + _NOISE))

    for i in range(len(sample), len(x)):
        learn(i)
    chosen: list[int] = []
    while len(chosen) < count:
        among = covariance[: len(sample), : len(sample)]
        explained = np.square(among).sum(axis=0) / (among.diagonal() + _NOISE)
        explained[chosen] = -1
        # With nothing known the best pick is always the centre; a random one lets seeds differ.
        chosen.append(int(explained.argmax()) if chosen or len(taken) else 0)
        learn(chosen[-1])
    return sample[chosen]
