"""Taking results back, and undoing that."""

from dataclasses import dataclass

from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.values import check_value

MAX_CHANGES = 10_000
HOW_TO_FORGET = (
    "If a shape was a mistake, find its job with `tilewright jobs list`, and take the whole job "
    "back with `tilewright db forget --job N`."
)
_LAST_SECOND = 253_402_300_799


@dataclass(frozen=True)
class ForgetRequest:
    """It names one of a job, a worker, a kernel's version, or a retraction to undo."""

    job: int | None = None
    worker: str = ""
    """A name, which may have wildcards."""
    kernel: str = ""
    """`NAME@VERSION`, or the name of a kernel that has one version."""
    undo: int | None = None
    since_at: float | None = None
    until_at: float | None = None
    """With `worker`, seconds since 1970. The first is included and the second is not."""
    reason: str = ""
    apply: bool = False
    """Otherwise it only says what would happen."""
    expected: int | None = None
    """The number of results that was shown to whoever agreed."""

    def validate(self) -> None:
        named = (self.job is not None, self.worker, self.kernel, self.undo is not None)
        if sum(map(bool, named)) != 1:
            raise InputError("Give one of --job, --worker, --kernel, --undo and --list.")
        for what in ("worker", "kernel", "reason"):
            check_value(getattr(self, what), f"--{what}")
        times = [at for at in (self.since_at, self.until_at) if at is not None]
        if times and not self.worker:
            raise InputError("--since and --until go with --worker.")
        if not all(0 <= at <= _LAST_SECOND for at in times):
            raise InputError("--since and --until take times from 1970 to 9999.")
        if len(times) == 2 and times[0] >= times[1]:
            raise InputError("--since must be earlier than --until.")
        if self.reason and self.undo is not None:
            raise InputError("--reason does not go with --undo.")


@dataclass(frozen=True)
class Retraction:
    id: int | None
    """None until it is made."""
    job: int | None
    worker: str
    kernel: str
    since: str | None
    until: str | None
    reason: str
    results: int
    """How many it took when it was made."""
    made_by: str
    made_at: str
    undone_by: str = ""
    undone_at: str | None = None

    @property
    def subject(self) -> str:
        if self.job is not None:
            return f"job {self.job}"
        if self.kernel:
            return f"kernel {self.kernel}"
        bounds = {"since": self.since, "until": self.until}
        span = "".join(f" {word} {at[:19].replace('T', ' ')}" for word, at in bounds.items() if at)
        return f"worker {self.worker}{span}"


@dataclass(frozen=True)
class AnswerChange:
    """In what `best` gives for one shape, device and timing mode."""

    before: Answer | None = None
    after: Answer | None = None


@dataclass(frozen=True)
class Forgotten:
    """What a request did, or would do."""

    retraction: Retraction
    applied: bool
    results: int
    """How many go or, in an undoing, come back."""
    shapes: int
    workers: tuple[str, ...]
    """Those that measured them."""
    answers_changed: int
    changes: tuple[AnswerChange, ...]
    """Up to `MAX_CHANGES`, those of the config first."""
