"""What a search policy is given, and what it gives back: plain data, which can be pickled."""

from dataclasses import dataclass, field

from tilewright_core.history import Observation as Observation
from tilewright_core.history import Source
from tilewright_core.space import Row, Space
from tilewright_core.values import Value
from tilewright_model.search.settings import SearchSettings


@dataclass(frozen=True)
class PriorSpec:
    """All that any process needs to load a prior, with no store at hand."""

    kind: str
    """One of `priors.KINDS`."""
    blobs: tuple[bytes, ...] = field(repr=False)
    """What that kind is made of, such as a model file."""


@dataclass(frozen=True)
class Problem:
    """One shape's search so far."""

    space: Space
    observations: tuple[Observation, ...] = ()
    """Oldest first."""
    pending: tuple[dict[str, Value], ...] = ()
    """Configs not to propose again although they have no result, such as those in flight."""
    seed: int = 0
    allowed: tuple[Row, ...] | None = None
    """When given, only these rows of the space may be proposed, as in a recorded space."""
    timed_budget: bool = False
    """The budget is time rather than trials, so a cheap trial is worth more than a dear one."""
    history: tuple[Source, ...] = ()
    """The same kernel's results under other identities, nearest first."""
    default: dict[str, Value] = field(default_factory=dict)
    """The kernel's default config for this shape, where it has one."""
    suggested: tuple[dict[str, Value], ...] = ()
    """Configs to try before any other, such as another tool's winners. They may be off the grid."""
    prior: PriorSpec | None = None
    settings: SearchSettings = field(default_factory=SearchSettings, repr=False)


@dataclass(frozen=True)
class Pick:
    config: dict[str, Value]
    origin: str
    """`suggested`, `initial`, `memory`, `prior`, `model`, `audit`, `random` or `exhaustive`."""
    predicted_ns: float | None = None


@dataclass(frozen=True)
class Proposal:
    picks: tuple[Pick, ...]
    """Distinct, valid and untried; fewer than asked for only when the space has run out."""
    pruned_share: float = 0.0
    """The share of the untried configs that the model gives next to no chance of winning."""
    note: str = ""
    """Something to tell the user, such as why the round fell back to random picks."""
    expected_gain: float | None = None
    """The share by which this round should cut the best time; None while there is no model.

    It is 1 when history gives a model before any config has run.
    """
