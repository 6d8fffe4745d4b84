"""What every reader is given: the user's options, and a place to count what it leaves out."""

from collections import Counter
from dataclasses import dataclass, field

from tilewright._io.files import File
from tilewright_core.values import Value

UNKNOWN_DEVICE = "unknown"


@dataclass(frozen=True)
class Options:
    format: str = ""
    kernel: str = ""
    device: str = ""
    shape: dict[str, Value] = field(default_factory=dict)
    """Added to every shape. It replaces one that a file only gives as a bare problem size."""
    renames: dict[str, str] = field(default_factory=dict)
    shape_columns: tuple[str, ...] = ()
    config_columns: tuple[str, ...] = ()
    time_column: str = ""
    unit: str = ""


@dataclass
class Reading:
    options: Options
    skipped: Counter[str] = field(default_factory=Counter)
    first_skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    """All of this import's, for a format that leaves some things to a file beside it."""
    parameters: set[str] = field(default_factory=set)
    """The names in the first configs of each file, when rows are filed under `Options.kernel`."""
    replaced_size: tuple[str, str] | None = None
    """The problem size that `Options.shape` stands for, and the first file that gave it."""
    graphs: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each graph's name, a checksum of the graph and the first file that held it."""

    def skip(self, reason: str, where: str) -> None:
        """`reason` reads on from a count: `rows with no time`. `where` is a file and line."""
        self.skipped[reason] += 1
        self.first_skipped.setdefault(reason, where)
