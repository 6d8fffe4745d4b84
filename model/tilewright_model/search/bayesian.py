"""A round chosen by the model: rank the candidates, fill the round, audit the pruning."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tilewright_core.sampling import SAMPLE_SIZE, Rows
from tilewright_core.space import Space
from tilewright_model.problem import Pick, Problem, Proposal
from tilewright_model.search import acquisition, candidates, encoding, surrogate
from tilewright_model.search.candidates import Untried
from tilewright_model.search.encoding import Encoder
from tilewright_model.search.observations import Observations
from tilewright_model.search.surrogate import Surrogate

# The first pass takes candidates in pieces that stay in cache.
_CHUNK = 1024
# The model plans this many picks at most; the rest of a larger round follows the first pass.
_MAX_PLANNED = 256
# The pruned share is counted on a sample of this size, which gives it to within about 0.03.
_CENSUS = 1000


def propose(
    problem: Problem,
    results: Observations,
    left: Untried,
    count: int,
    due: int,
    rng: np.random.Generator,
) -> Proposal:
    """`count` picks from `left`, of which up to `due` are audits."""
    torch.set_num_threads(1)
    encode = encoding.encoder(problem.space, problem.settings)
    model = surrogate.learn(problem, results, encode, rng)
    return from_model(problem, results, left, model, encode, count, due, rng)


def from_model(
    problem: Problem,
    results: Observations,
    left: Untried,
    model: Surrogate,
    encode: Encoder,
    count: int,
    due: int,
    rng: np.random.Generator,
) -> Proposal:
    rows = _candidates(problem, results, left, count, rng)
    rows = _choose(problem, results, model, encode, rows, count, rng)
    gain = acquisition.expected_gain(model, _tensor(encode, rows[:_MAX_PLANNED]), rng)

    census = candidates.sample(left.rows, _CENSUS, rng)
    chances = acquisition.chance_to_win(model, _tensor(encode, census)).numpy()
    hopeless = chances < problem.settings.pruned_chance
    pruned = census[hopeless & ~np.isin(candidates.keys(census), candidates.keys(rows))]
    audits = candidates.sample(pruned, min(due, count), rng)
    rows = np.concatenate([rows[: count - len(audits)], audits])
    origins = ["model"] * (count - len(audits)) + ["audit"] * len(audits)

    predicted_ns = model.time_ns(model.speed.lead(_tensor(encode, rows))[0]).tolist()
    configs = map(problem.space.config, rows.tolist())
    picks = tuple(map(Pick, configs, origins, predicted_ns))
    return Proposal(picks, len(pruned) / len(census), expected_gain=gain)


def _candidates(
    problem: Problem, results: Observations, left: Untried, count: int, rng: np.random.Generator
) -> Rows:
    rows = candidates.sample(left.rows, max(SAMPLE_SIZE, count), rng)
    if left.complete and len(rows) == len(left.rows):
        return rows
    parents = results.rows[: min(problem.settings.parents, results.successes)]
    known = np.concatenate([left.taken, candidates.keys(rows)])
    return np.concatenate([rows, candidates.variants(problem, parents, known, rng)])


def _choose(
    problem: Problem,
    results: Observations,
    model: Surrogate,
    encode: Encoder,
    rows: Rows,
    count: int,
    rng: np.random.Generator,
) -> Rows:
    seen, settings = len(results.rows), problem.settings
    appeal = torch.from_numpy(np.exp(-settings.awkward_penalty / seen * encode.awkwardness(rows)))
    lead, deviation = torch.empty_like(appeal), torch.empty_like(appeal)
    for start in range(0, len(rows), _CHUNK):
        part = slice(start, start + _CHUNK)
        x = _tensor(encode, rows[part])
        appeal[part] *= model.chance_to_run(x)
        lead[part], deviation[part] = model.rank.lead(x)
    gains = acquisition.expected_improvement(lead, deviation, settings)
    order = (gains * appeal).topk(min(len(rows), max(settings.shortlist, count))).indices.numpy()
    short = order[: settings.shortlist]
    x = _tensor(encode, rows[short])
    pending = _tensor(encode, candidates.in_flight(problem))
    value = appeal[short] / model.relative_cost(x)
    chosen = acquisition.fill(model, x, value, pending, min(count, _MAX_PLANNED))
    lines = np.concatenate([order[chosen], np.delete(order, chosen)])[:count]
    detours = int(count * np.interp(seen, *settings.detour_share) + rng.random())
    for place in range(count - detours, count):
        inside, leader = _other_region(problem.space, results, rows, rng)
        inside[lines] = False
        if inside.any():
            behind = model.rank.lead(_tensor(encode, leader))[0]
            there = acquisition.expected_improvement(lead - behind, deviation, settings) * appeal
            lines[place] = there.masked_fill(torch.from_numpy(~inside), -1).argmax()
    return rows.take(lines, axis=0)


def _other_region(
    space: Space, results: Observations, rows: Rows, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], Rows]:
    """The rows that differ from the best result in one parameter, and the best result among such.

    Parameters with few values are chosen most, since those select other code, with other optima.
    """
    sizes = np.array([len(parameter.values) for parameter in space.parameters])
    odds = (sizes > 1) / sizes**2
    column = rng.choice(len(sizes), p=odds / odds.sum())
    best = results.rows[0, column]
    others = results.rows[results.rows[:, column] != best]
    return rows[:, column] != best, others[:1] if len(others) else results.rows[-1:]


def _tensor(encode: Encoder, rows: Rows) -> Tensor:
    return torch.from_numpy(encode(rows))
