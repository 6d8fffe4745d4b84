"""What a prior says of a round's configs, as columns that the surrogate can be fitted to."""

from dataclasses import replace

import numpy as np
import torch

from tilewright_core.sampling import Rows
from tilewright_model.priors import Prior
from tilewright_model.search import candidates
from tilewright_model.search.encoding import Encoder, Floats
from tilewright_model.search.settings import SearchSettings

# The traits' principal axes are found on at most this many candidates.
_SAMPLE = 1000


class PriorFeatures:
    """Asks the prior about each row only once."""

    def __init__(self, prior: Prior) -> None:
        self._prior = prior
        self._known: dict[int, Floats] = {}

    def __call__(self, rows: Rows) -> Floats:
        keys = candidates.keys(rows).tolist()
        if new := [line for line, key in enumerate(keys) if key not in self._known]:
            told = self._prior.score(rows[new])
            if not np.isfinite(told).all():
                raise ArithmeticError("its scores are not finite")
            self._known.update(zip((keys[line] for line in new), told, strict=True))
        width = len(next(iter(self._known.values())))
        return np.array([self._known[key] for key in keys]).reshape(len(rows), width)

    def scores(self, rows: Rows) -> Floats:
        return self(rows)[:, 0]


class PriorRanks:
    """How any row compares with a round's candidates."""

    def __init__(self, features: PriorFeatures, rows: Rows, settings: SearchSettings) -> None:
        self._features, self._trend = features, settings.prior_trend
        self._ordered = np.sort(features.scores(rows))
        traits = torch.from_numpy(features(rows[:: 1 + len(rows) // _SAMPLE])[:, 1:])
        self._centre = traits.mean(0)
        _, sizes, axes = torch.linalg.svd(traits - self._centre, full_matrices=False)
        variance = float(sizes[: settings.prior_axes].square().sum()) / len(traits)
        scale = (settings.prior_trait_variance / variance if variance else 0.0) ** 0.5
        self._axes = axes[: settings.prior_axes].T * scale

    def normal_scores(self, rows: Rows) -> Floats:
        """Higher is faster, and they are standard normal over the candidates.

        Only the order of the scores counts, since a ranking loss gives them no scale of time.
        """
        scores, ordered = self._features.scores(rows), self._ordered
        place = (np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")) / 2
        ahead = torch.from_numpy((place + 0.5) / (len(ordered) + 1))
        normal_scores: Floats = -torch.special.ndtri(ahead).numpy()
        return normal_scores

    def traits(self, rows: Rows) -> Floats:
        told = torch.from_numpy(self._features(rows)[:, 1:])
        traits: Floats = ((told - self._centre) @ self._axes).numpy()
        return traits

    def inform(self, tried: Rows, plain: Encoder) -> Encoder:
        """Adds the traits, and the normal score above that of the `tried` rows."""
        return replace(plain, extras=(self.traits,)).adding(self.normal_scores, tried, self._trend)
