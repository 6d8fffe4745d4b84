"""The methods that search_peers.py compares. Each spends a `Run`'s trials on a recorded space."""

import gc
import importlib
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from tilewright._workflows.recordings import load
from tilewright_model import policy, replay

ROUND_SIZE = 8
SAMPLED_ROWS = 300
# TPE never stops of its own accord, but it can settle on configs that it has tried. After this
# many asks in a row with nothing new, it gets a fresh study.
TPE_PATIENCE = 50


@cache
def recording(path):
    loaded = load(path)
    # Otherwise the collector's walks over the loaded files would count as someone's thinking.
    gc.freeze()
    return loaded


@cache
def whole_source(path):
    return recording(path).source()


class Run:
    """The only way to a recorded time. It counts trials, and the CPU time spent between them."""

    def __init__(self, path, others, seed, trials):
        self.recording, self.others, self.seed, self.trials = recording(path), others, seed, trials
        # A kernel's GPUs share one space. With one stream they would share their luck too.
        self.rng = random.Random(f"{path.parent.name}/{path.name}/{seed}")
        self.tried, self.thinking_s, self.notes = {}, [], set()
        self.start()

    def start(self):
        """What a method did before this call was set-up, and is not charged to it."""
        self.clock = time.process_time()

    @property
    def done(self):
        return len(self.tried) >= min(self.trials, len(self.recording.rows))

    def measure(self, config):
        """The time in ns, or None for a failure. Repeats and unrecorded configs cost no trial."""
        row = self.recording.space.row(config)
        result = self.recording.results.get(row)
        if result and row not in self.tried and not self.done:
            self.tried[row] = result
            self.thinking_s.append(time.process_time() - self.clock)
            self.start()
        return result and result.time_ns

    def record(self):
        return {
            "rows": list(self.tried),
            "scores": self.recording.scores(self.tried.values()),
            "cost_s": [result.cost_s or 0.0 for result in self.tried.values()],
            "thinking_s": self.thinking_s,
            "notes": sorted(self.notes),
        }


def ours(run, history=lambda run: ()):
    policy.preload()
    sources = history(run)
    forget_models()
    run.start()
    for done in replay.rounds(run.recording, run.trials, run.seed, ROUND_SIZE, sources):
        run.notes |= {done.note} - {""}
        for result in done.tried:
            run.measure(result.config)


def forget_models():
    """Makes each run pay for its own fits of the history, as a new job would."""
    for name, module in list(sys.modules.items()):
        if name.startswith("tilewright_model."):
            for member in vars(module).values():
                if hasattr(member, "cache_clear"):
                    member.cache_clear()


def full_history(run):
    return [whole_source(path) for path in run.others]


def sampled_history(run):
    sources = []
    for other in map(recording, run.others):
        results = list(other.results.values())
        sources.append(other.source(run.rng.sample(results, min(SAMPLED_ROWS, len(results)))))
    return sources


def shuffled_history(run):
    sources = []
    for other in map(recording, run.others):
        results = list(other.results.values())
        donors = run.rng.sample(results, len(results))
        pairs = zip(results, donors, strict=True)
        sources.append(other.source(replace(donor, config=own.config) for own, donor in pairs))
    return sources


def copy_best(run):
    """No model: configs in the order of their mean score on the other GPUs."""
    others, totals = list(map(recording, run.others)), Counter()
    run.start()
    for other in others:
        for result in other.results.values():
            totals[tuple(result.config.items())] += other.best_ns / (result.time_ns or math.inf)
    for config, _ in totals.most_common():
        if run.done:
            return
        run.measure(dict(config))


def random_search(run):
    rows = run.recording.rows
    for row in run.rng.sample(rows, min(run.trials, len(rows))):
        run.measure(run.recording.space.config(row))


def tpe(run):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    parameters = run.recording.space.parameters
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
    space = run.recording.space
    budget = util.TuningBudget(max_fevals=min(run.trials, len(run.recording.rows)))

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
        "cache": {row: result.config for row, result in run.recording.results.items()},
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
    needs_history: bool = False


METHODS = {
    "ours": Method("Tilewright, no history", ours),
    "random": Method("random search", random_search),
    "tpe": Method("Optuna TPE", tpe),
    "pso": Method("Kernel Tuner pso", partial(kernel_tuner, module="pso")),
    "hybrid_vndx": Method(
        "Kernel Tuner hybrid_vndx", partial(kernel_tuner, module="gen_hybrid_vndx")
    ),
    "genetic_algorithm": Method(
        "Kernel Tuner genetic_algorithm", partial(kernel_tuner, module="genetic_algorithm")
    ),
    "ours-history": Method(
        "Tilewright, knowing the other GPUs", partial(ours, history=full_history), 20, True
    ),
    "ours-sampled": Method(
        f"Tilewright, knowing {SAMPLED_ROWS} rows of each",
        partial(ours, history=sampled_history),
        20,
        True,
    ),
    "ours-shuffled": Method(
        "Tilewright, history shuffled", partial(ours, history=shuffled_history), 100, True
    ),
    "copy-best": Method("copying the other GPUs' best", copy_best, 20, True),
}


def search(method, path, others, seed):
    run = Run(path, others, seed, METHODS[method].trials)
    METHODS[method].search(run)
    return run.record()
