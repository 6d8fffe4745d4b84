"""What every reader is given, and how it makes a row."""

from collections import Counter
from dataclasses import dataclass, field

from tilewright._io.files import File
from tilewright_core.imported import Origin, Role, Row, to_json
from tilewright_core.trial import Status
from tilewright_core.values import Config, Shape, Value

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
    """One import: the user's options, its notes, and the count of what it leaves out."""

    options: Options
    skipped: Counter[str] = field(default_factory=Counter)
    first_skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, to append to."""
    files: list[File] = field(default_factory=list)
    """All of this import's, for a format that leaves some things to a file beside it."""
    parameters: set[str] = field(default_factory=set)
    """The names in the first configs of each file, when rows are filed under `Options.kernel`."""
    replaced_size: tuple[str, str] | None = None
    """The problem size that `Options.shape` stands for, and the first file that gave it."""
    graphs: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each graph's name, a checksum of the graph and the first file that held it."""
    faulty_formats: set[str] = field(default_factory=set)
    """Installed formats whose `recognise` has failed, which a note says once."""

    def skip(self, reason: str, where: str) -> None:
        """Counts something that is left out. The user reads `Skipped REASON: 3 (first: WHERE).`

        Args:
            reason: What is left out, in the plural, such as `rows with no time`.
            where: The file and the line.
        """
        self.skipped[reason] += 1
        self.first_skipped.setdefault(reason, where)


def row(
    *,
    tool: str,
    kernel: str,
    shape: Shape,
    config: Config,
    device: str = UNKNOWN_DEVICE,
    time_ns: float | None = None,
    status: str = "ok",
    message: str = "",
) -> Row:
    """One config's time, or its failure; with neither, a config that won, for searches to try.

    The user's `--kernel`, `--device`, `--shape` and `--rename` are applied afterwards.

    Args:
        tool: The program that wrote the file. It is stored as the toolchain.
        kernel: The kernel's name, unless the user gives another.
        shape: Its values, like the config's, are ints, floats, bools or strings.
        config: The parameters' values.
        device: The device's name, unless the user gives another.
        time_ns: Above zero and finite.
        status: `ok`, or `invalid`, `compile_error`, `wrong_result`, `timeout` or `crash`.
        message: What went wrong, for a failure.
    """
    failed = Status(status) is not Status.OK
    if time_ns is not None and (failed or not 0 < time_ns < 1e100):
        raise ValueError(f"a row that is {status} cannot have the time {time_ns!r}.")
    return Row(
        Origin(kernel, device, tool),
        to_json(shape),
        to_json(config),
        None if time_ns is None else float(time_ns),
        Status(status),
        Role.WINNER if time_ns is None and not failed else Role.MEASURED,
        message,
    )
