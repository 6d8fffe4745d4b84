"""The methods that search_peers.py compares. Each spends a `Run`'s trials on one case."""

import importlib
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate

import numpy as np
from search_cases import case, recording
from search_others import botorch, helion

from tilewright_core import sampling
from tilewright_model import policy
from tilewright_model.problem import Problem

ROUND_SIZE = 8
SAMPLED_ROWS = 300
# TPE never stops of its own accord, but it can settle on configs that it has tried. After this
# many asks in a row with nothing new, it gets a fresh study.
TPE_PATIENCE = 50


@cache
def whole_source(path):
    return recording(path).source()


class Run:
    """The only way to a case's times. It counts trials, and the CPU time spent between them."""

    def __init__(self, case, name, seed, trials):
        self.case, self.space, self.default, self.trials = case, case.space, case.default, trials
        # A kernel's GPUs share one space. With one stream they would share their luck too.
        self.rng, self._noise = random.Random(f"{name}/{seed}"), random.Random(f"{seed}/{name}")
        self.tried, self.thinking_s, self.notes = {}, [], set()
        self.expected_gains = []
        self._rows = case.allowed or sampling.pool(case.space).rows.tolist()
        self.start()

    def start(self):
        """What a method did before this call was set-up, and is not charged to it."""
        self.clock = time.process_time()

    @property
    def done(self):
        return len(self.tried) >= min(self.trials, len(self._rows))

    def allows(self, config):
        return self.space.allows(config) and self.case.look_up(config) is not None

    def sample(self, count):
        return list(
            map(self.space.config, self.rng.sample(self._rows, min(count, len(self._rows))))
        )

    def measure(self, config):
        """The time in ns, or None for a failure. Repeats and invalid configs cost no trial."""
        row = self.space.row(config)
        if row not in self.tried and not self.done and self.allows(config):
            true = self.case.look_up(config)
            error = self._noise.lognormvariate(0, self.case.noise)
            self.tried[row] = replace(true, time_ns=true.time_ns and true.time_ns * error)
            self.thinking_s.append(time.process_time() - self.clock)
            self.start()
        return self.tried[row].time_ns if row in self.tried else None

    def record(self):
        """Scores are by the times without noise."""
        true_ns = (self.case.look_up(seen.config).time_ns for seen in self.tried.values())
        return {
            "times_ns": [seen.time_ns for seen in self.tried.values()],
            "scores": list(accumulate((self.case.best_ns / (t or math.inf) for t in true_ns), max)),
            "cost_s": [seen.cost_s or 0.0 for seen in self.tried.values()],
            "thinking_s": self.thinking_s,
            "expected_gains": self.expected_gains,
            "notes": sorted(self.notes),
        }


def ours(run, history=lambda run: (), round_size=ROUND_SIZE):
    policy.preload()
    start = Problem(
        run.space,
        seed=run.rng.getrandbits(32),
        allowed=run.case.allowed,
        history=tuple(history(run)),
        default=run.default,
    )
    forget_models()
    run.start()
    if run.default:
        run.measure(run.default)
        run.expected_gains.append(None)
    while not run.done:
        problem = replace(start, observations=tuple(run.tried.values()))
        proposal = policy.propose(problem, min(round_size, run.trials - len(run.tried)))
        run.notes |= {proposal.note} - {""}
        for pick in proposal.picks:
            run.measure(pick.config)
            run.expected_gains.append(proposal.expected_gain)


def forget_models():
    """Makes each run pay for its own fits of the history, as a new job would."""
    for name, module in list(sys.modules.items()):
        if name.startswith("tilewright_model."):
            for member in vars(module).values():
                if hasattr(member, "cache_clear"):
                    member.cache_clear()


def full_history(run):
    return [whole_source(path) for path in run.case.others]


def sampled_history(run):
    sources = []
    for other in map(recording, run.case.others):
        results = list(other.results.values())
        sources.append(other.source(run.rng.sample(results, min(SAMPLED_ROWS, len(results)))))
    return sources


def shuffled_history(run):
    sources = []
    for other in map(recording, run.case.others):
        results = list(other.results.values())
        donors = run.rng.sample(results, len(results))
        pairs = zip(results, donors, strict=True)
        sources.append(other.source(replace(donor, config=own.config) for own, donor in pairs))
    return sources


def copy_best(run):
    """No model: configs in the order of their mean score on the other GPUs."""
    others, totals = list(map(recording, run.case.others)), Counter()
    run.start()
    for other in others:
        for result in other.results.values():
            totals[tuple(result.config.items())] += other.best_ns / (result.time_ns or math.inf)
    for config, _ in totals.most_common():
        if run.done:
            return
        run.measure(dict(config))


def random_search(run):
    for config in [run.default] * bool(run.default) + run.sample(run.trials):
        run.measure(config)


def tpe(run):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    parameters = run.space.parameters
    fixed = {p.name: p.values[0] for p in parameters if len(p.values) == 1}
    choices = {
        p.name: optuna.distributions.CategoricalDistribution(p.values)
        for p in parameters
        if p.name not in fixed
    }
    run.start()
    while not run.done:
        sampler = optuna.samplers.TPESampler(seed=run.rng.getrandbits(32))
        study = optuna.create_study(sampler=sampler)
        stale = 0
        while not run.done and stale < TPE_PATIENCE:
            trial, before = study.ask(choices), len(run.tried)
            # TPE ignores a failed trial and would ask again; an infinite time steers it away.
            study.tell(trial, run.measure(fixed | trial.params) or math.inf)
            stale = 0 if len(run.tried) > before else stale + 1


def kernel_tuner(run, module):
    """Kernel Tuner's own strategy, search space and cost function, over a runner that looks up."""
    from kernel_tuner import util
    from kernel_tuner.interface import Options
    from kernel_tuner.searchspace import Searchspace

    strategy = importlib.import_module(f"kernel_tuner.strategies.{module}")
    space = run.space
    budget = util.TuningBudget(max_fevals=min(run.trials, len(run.case.allowed)))

    class Runner:
        def add_strategy_time(self, seconds):
            pass

        def run(self, configs, options):
            return [None if run.done else self.result(values) for values in configs]

        def result(self, values):
            config = dict(zip(space.names, values, strict=True))
            time_ns = run.measure(config)
            budget.num_fevals = len(run.tried)
            failure = {"__error__": util.RuntimeFailedConfig()}
            return config | ({"time": time_ns / 1e6} if time_ns else failure)

    # Built for each run, since the neighbours that it remembers would sway the next one.
    recorded = {
        "tune_params": {p.name: list(p.values) for p in space.parameters},
        "cache": {row: space.config(row) for row in run.case.allowed},
    }
    searchspace = Searchspace(None, None, None, from_cache=recorded)
    options = Options(
        tune_params=recorded["tune_params"],
        strategy_options=Options(),
        objective=["time"],
        objective_higher_is_better=[False],
        budget=budget,
        verbose=False,
    )
    random.seed(run.rng.getrandbits(32))
    np.random.seed(run.rng.getrandbits(32))
    run.start()
    # A strategy that has used up its generations starts again.
    while not run.done:
        strategy.tune(searchspace, Runner(), options)


@dataclass(frozen=True)
class Method:
    label: str
    search: Callable
    trials: int = 200
    groups: tuple | None = ("nine",)
    """None for all."""
    seeds: float = math.inf
    """The most that a slow one gets."""


METHODS = {
    "ours": Method("Tilewright, no history", ours, groups=None),
    "ours-32": Method("Tilewright, rounds of 32", partial(ours, round_size=32), 128),
    "random": Method("random search", random_search, groups=None),
    "helion": Method("Helion", helion, groups=None, seeds=5),
    "botorch": Method("BoTorch", botorch, 100, groups=None, seeds=2),
    "tpe": Method("Optuna TPE", tpe, groups=("nine", "grids")),
    "pso": Method("Kernel Tuner pso", partial(kernel_tuner, module="pso")),
    "hybrid_vndx": Method(
        "Kernel Tuner hybrid_vndx", partial(kernel_tuner, module="gen_hybrid_vndx")
    ),
    "genetic_algorithm": Method(
        "Kernel Tuner genetic_algorithm", partial(kernel_tuner, module="genetic_algorithm")
    ),
    "ours-history": Method(
        "Tilewright, knowing the other GPUs", partial(ours, history=full_history), 20
    ),
    "ours-sampled": Method(
        f"Tilewright, knowing {SAMPLED_ROWS} rows of each",
        partial(ours, history=sampled_history),
        20,
    ),
    "ours-shuffled": Method(
        "Tilewright, history shuffled", partial(ours, history=shuffled_history), 100, seeds=5
    ),
    "copy-best": Method("copying the other GPUs' best", copy_best, 20),
}


def search(method, data, group, name, seed):
    run = Run(case(data, group, name), name, seed, METHODS[method].trials)
    METHODS[method].search(run)
    return run.record()
