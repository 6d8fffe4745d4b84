"""Helion's search and BoTorch, as methods for search_peers.py. Both are in the extra `bench`."""

import logging
import math
import warnings
from contextlib import suppress

import numpy as np

ROUND_SIZE = 8
CANDIDATES = 1000
"""BoTorch ranks this many random configs in each round, and the neighbours of its best."""
PARENTS = 4
SHORTLIST = 128


def _levels(space):
    """The values of each parameter that varies, with numbers in order."""
    varying = (p for p in space.parameters if len(p.values) > 1)
    return {p.name: sorted(p.values) if _are_numbers(p.values) else list(p.values) for p in varying}


def _are_numbers(values):
    return all(type(value) in (int, float) for value in values)


def helion(run):
    """`LFBOTreeSearch` at default effort, over a benchmark provider that looks times up.

    It stops by itself. A number is an `IntegerFragment` over its place among the parameter's
    values, which for powers of two moves as a `PowerOfTwoFragment` does. Helion knows its own
    kernels' limits, so its random first population is valid and invalid neighbours are skipped.
    """
    import torch
    from helion import Config, exc
    from helion.autotuner import EnumFragment, IntegerFragment, LFBOTreeSearch, external
    from helion.autotuner.benchmark_provider import BenchmarkProvider, BenchmarkResult
    from helion.autotuner.effort_profile import get_effort_profile
    from joblib import parallel_config

    levels = _levels(run.space)
    start = run.default or run.sample(1)[0]

    def theirs(config):
        return {name: values.index(config[name]) for name, values in levels.items()}

    def ours(config):
        return start | {name: values[config[name]] for name, values in levels.items()}

    class Spent(Exception):
        pass

    class Table(BenchmarkProvider):
        mutated_arg_indices = ()

        def __init__(self, **_):
            pass

        setup = cleanup = __init__

        def benchmark(self, configs, **_):
            return [self.result(config) for config in configs]

        def result(self, config):
            if run.done:
                raise Spent
            time_ns = run.measure(ours(config))
            outcome = (time_ns / 1e6, "ok") if time_ns else (math.inf, "error")
            return BenchmarkResult(config, lambda: None, *outcome, None)

    class Search(LFBOTreeSearch):
        def _backend_config_is_viable(self, config):
            return run.allows(ours(config))

        def _generate_initial_population_flat(self):
            first = [run.default] * bool(run.default)
            drawn = first + run.sample(self.initial_population - len(first))
            return [self.config_gen.flatten(Config.from_dict(theirs(one))) for one in drawn]

        def rebenchmark(self, *_, **__):
            """A second look at the table would say the same."""

        def _finalize(self):
            return self.best.config

    fragments = {
        name: IntegerFragment(0, len(levels[name]) - 1, place)
        if _are_numbers(levels[name])
        else EnumFragment((place, *(i for i in range(len(levels[name])) if i != place)))
        for name, place in theirs(start).items()
    }
    kernel = external._ExternalKernelAdapter(
        external.create_user_config_spec(fragments),
        lambda config: lambda: None,
        (),
        device=torch.device("cpu"),
        autotune_random_seed=run.rng.getrandbits(32),
        autotune_log_level=logging.ERROR,
        autotune_progress_bar=False,
    )
    profile = get_effort_profile(kernel.settings.autotune_effort)
    search = Search(kernel, (), **Search.get_kwargs_from_profile(profile, kernel.settings))
    search._benchmark_provider_cls = Table
    run.start()
    with parallel_config(backend="sequential"), suppress(Spent, exc.NoConfigFound):
        search.autotune()


def botorch(run):
    """`SingleTaskGP` as it comes, on minus the log of the time, and LogEI.

    The first round is the default and random configs. A failure counts as the worst time seen.
    """
    import torch
    from botorch.exceptions import ModelFittingError

    torch.set_num_threads(1)
    torch.manual_seed(run.rng.getrandbits(32))
    levels, seen = _levels(run.space), {}
    columns = {name: _columns(values) for name, values in levels.items()}

    def encode(configs):
        places = {n: [levels[n].index(config[n]) for config in configs] for n in levels}
        return torch.tensor(np.hstack([columns[name][places[name]] for name in levels]))

    def untried(configs):
        by_row = {run.space.row(config): config for config in configs}
        return [config for row, config in by_row.items() if row not in seen]

    run.start()
    picks = untried([run.default] * bool(run.default) + run.sample(ROUND_SIZE))[:ROUND_SIZE]
    while picks:
        for config in picks:
            seen[run.space.row(config)] = config, run.measure(config)
            if run.done:
                return
        timed = sorted((one for one in seen.values() if one[1]), key=lambda one: one[1])
        near = (
            config | {name: value}
            for config, _ in timed[:PARENTS]
            for name, values in levels.items()
            for value in values
        )
        pool = untried([*run.sample(CANDIDATES), *filter(run.allows, near)])
        picks = pool[:ROUND_SIZE]
        if len(timed) > 1 and len(pool) > ROUND_SIZE:
            configs, times_ns = zip(*seen.values(), strict=True)
            y = torch.tensor([[-math.log(ns or timed[-1][1])] for ns in times_ns]).double()
            with warnings.catch_warnings(action="ignore"), suppress(ModelFittingError):
                picks = [pool[i] for i in _by_log_ei(encode(configs), y, encode(pool))]


def _columns(values):
    """A row for each value, within [0, 1]: a size by its log, and a choice one-hot."""
    if len(values) == 2:
        return np.array([[0.0], [1.0]])
    if not _are_numbers(values):
        return np.eye(len(values))
    scale = np.log(values) if values[0] > 0 else np.array(values, float)
    return ((scale - scale[0]) / (scale[-1] - scale[0]))[:, None]


def _by_log_ei(x, y, pool):
    """A round's places in `pool`: BoTorch's greedy batch, from the best by LogEI alone."""
    import torch
    from botorch.acquisition import LogExpectedImprovement, qLogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf_discrete
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        alone = LogExpectedImprovement(model, y.max())(pool[:, None])
    shortlist = pool[alone.argsort(descending=True)[:SHORTLIST]]
    picks, _ = optimize_acqf_discrete(
        qLogExpectedImprovement(model, y.max()), ROUND_SIZE, shortlist
    )
    return torch.cdist(picks, pool, p=1).argmin(dim=1).tolist()
