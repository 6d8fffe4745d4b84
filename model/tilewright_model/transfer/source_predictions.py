"""Gathers what a problem's history says about a round's candidates."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tilewright_core.history import Observation, Source
from tilewright_core.sampling import SAMPLE_SIZE, Rows
from tilewright_core.space import Row, Space
from tilewright_model.problem import Problem
from tilewright_model.search import candidates
from tilewright_model.search.candidates import Untried
from tilewright_model.search.encoding import Floats
from tilewright_model.search.observations import Observations
from tilewright_model.transfer import across_shapes, neighbor_winners, projection, source_model
from tilewright_model.transfer.source_model import SourceModel

# Sources with today's shape cost a fit each, so only the nearest few are heard.
_MAX_SOURCE_MODELS = 8
# A sample of a large space would miss the best configs of the nearest sources, so this many of
# each are added to it.
_LEADERS = 32
_MAX_LEADING_SOURCES = 16


@dataclass(frozen=True, eq=False)
class SourcePredictions:
    """Lines are the results, then the pending rows, then the candidates."""

    rows: Rows
    first_candidate: int
    log_speeds: Floats
    """A column per trusted source model."""
    trust: Floats
    risk: Floats
    """How surely each row failed elsewhere."""
    winners: list[int]
    """The lines of the untried winners of the sources with today's shape."""
    seeds: dict[int, float]
    """Untried lines that repeat what won for nearby shapes, best first, with the gain hoped for."""


def gather(
    problem: Problem, results: Observations, pending: Rows, left: Untried, rng: np.random.Generator
) -> SourcePredictions:
    space, settings = problem.space, problem.settings
    sources = [source for source in problem.history if source.observations]
    alike = [source for source in sources if source.shape == space.shape][:_MAX_SOURCE_MODELS]
    others = [source for source in sources if source.shape != space.shape]
    default = tuple(problem.default.items())
    models = [source_model.of(space, default, source, settings) for source in alike]
    leaders = [one.known.rows[: min(one.known.successes, 8 * _LEADERS)] for one in models]
    leaders += [_fastest(problem, source) for source in others[:_MAX_LEADING_SOURCES]]
    leaders = [rows[:_LEADERS] for rows in candidates.permitted(problem, leaders)]
    firsts = [rows[:1] for rows in leaders[: len(models)]]
    base, complete = _base(space, problem.allowed)
    seeds = neighbor_winners.seeds(problem, others, base)
    winners = candidates.distinct(np.concatenate([pending[:0], *firsts]))

    fresh = ~np.isin(candidates.keys(base), left.taken)
    added = [seeds.rows, *leaders]
    known_best = np.concatenate([winners, seeds.rows])[: settings.warm_parents]
    best = results.rows[: min(settings.warm_parents, results.successes)]
    parents = np.concatenate([best, known_best])
    if not complete and len(parents):
        added.append(candidates.variants(problem, parents, left.taken, rng))
    known = np.concatenate([left.taken, candidates.keys(base)])
    extra = candidates.without(candidates.distinct(np.concatenate(added)), known)
    head = np.concatenate([results.rows, pending, extra])
    rows = np.concatenate([head, base[fresh]])

    log_speeds, trust, risks = [], [], []
    for one in models:
        said = np.concatenate([one(head), _on_base(one, space, problem.allowed)[fresh]])
        risks.append(said[:, 1])
        if one.trust >= settings.least_trust:
            log_speeds.append(said[:, 0])
            trust.append(one.trust)
    if others and (across := across_shapes.predictor(space, problem.default, others)):
        log_speeds.append(source_model.log_speed(across(rows).clip(0)))
        trust.append(settings.across_shapes_trust)
    if not all(np.isfinite(column).all() for column in log_speeds):
        raise ArithmeticError("the predictions from history are not finite")
    first = len(results.rows) + len(pending)
    lines = candidates.find(winners, rows)
    offered = zip(candidates.find(seeds.rows, rows).tolist(), seeds.gains.tolist(), strict=True)
    return SourcePredictions(
        rows,
        first,
        np.array(log_speeds).reshape(len(trust), len(rows)).T,
        np.array(trust),
        np.mean(risks, axis=0) if risks else np.zeros(len(rows)),
        lines[lines >= first].tolist(),
        {line: gain for line, gain in offered if line >= first},
    )


def _fastest(problem: Problem, source: Source) -> Rows:
    ran: list[Observation] = [s for s in source.observations if 0 < (s.time_ns or 0) < math.inf]
    ran.sort(key=lambda seen: seen.time_ns or 0)
    return projection.onto(problem.space, problem.default, ran[: 2 * _LEADERS]).rows


@lru_cache(maxsize=16)
def _base(space: Space, allowed: tuple[Row, ...] | None) -> tuple[Rows, bool]:
    """Candidates that stay the same from round to round, and whether they are the whole space."""
    whole = candidates.untried(Problem(space, allowed=allowed), 0)
    rows = candidates.sample(whole.rows, SAMPLE_SIZE, np.random.default_rng(0))
    return rows, whole.complete and len(rows) == len(whole.rows)


@lru_cache(maxsize=16)
def _on_base(one: SourceModel, space: Space, allowed: tuple[Row, ...] | None) -> Floats:
    return one(_base(space, allowed)[0])
