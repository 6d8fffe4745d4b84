"""The search strategies, by the names that `--strategy` takes.

A strategy is a function `(problem, left, count, rng) -> Proposal` in this folder, listed below. It
picks `count` of the untried rows in `left`, which has at least that many, and keeps no state.

The CLI reads the names for its help, so this module imports neither NumPy nor torch.
"""

from tilewright_core.errors import InputError, check_choice
from tilewright_core.registry import Registry

STRATEGIES = Registry(
    "strategy",
    {
        "model": "tilewright_model.strategies.model:propose",
        "random": "tilewright_model.strategies.baselines:at_random",
        "exhaustive": "tilewright_model.strategies.baselines:in_order",
    },
)


def learns(strategy: str) -> bool:
    """Whether it looks at results, history and a prior."""
    return strategy == "model"


def check(strategy: str, has_prior: bool = False, auto_trials: bool = False) -> None:
    check_choice("strategy", strategy, list(STRATEGIES))
    if has_prior and not learns(strategy):
        raise InputError(f"A trained model cannot steer the strategy {strategy}.")
    if auto_trials and not learns(strategy):
        raise InputError(f"--trials auto needs a model, and the strategy {strategy} has none.")
