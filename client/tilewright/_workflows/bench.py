"""Timing chosen configs against one another on this host. Nothing is stored."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from tilewright._io.config_text import configs_from
from tilewright._io.durations import seconds
from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows.connect import Db, connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.local_device import LocalDevice, local_slots
from tilewright._workflows.notes import warn_of
from tilewright_core import stats
from tilewright_core.errors import InputError, NoStoreError
from tilewright_core.job import DEFAULT_TIMEOUT_S, JobRequest
from tilewright_core.kernel import Kernel
from tilewright_core.progress import ignore
from tilewright_core.space import completed, ignored
from tilewright_core.timing_modes import modes_named
from tilewright_core.trial import Lease, Measurement, Phase, ShapeDescription, Status, TrialKind
from tilewright_core.unreferenced import unfit_default
from tilewright_core.values import Config, Value, canonical, format_values

ConfigLike = str | Mapping[str, Any]

MAX_CONFIGS = 64
"""They are all held by one process, and take turns."""
WINNER, DEFAULT, BASELINE = "winner", "default", "baseline"


@dataclass(frozen=True)
class BenchRow:
    """One config's time for one shape. Figures that are not known are None."""

    kernel: str
    device: str
    timing: str
    shape: dict[str, Value]
    labels: list[str]
    """Any of `config 1`, `config 2` and so on, `winner`, `default` and `baseline`."""
    config: dict[str, Value] | None
    """None for the baseline."""
    status: Status
    message: str = ""
    median_ns: float | None = None
    speedup: float | None = None
    """Over the default, with an interval that holds 95% of repeats."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    gflop_per_s: float | None = None
    gb_per_s: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The row as `--json` prints it."""
        return dataclasses.asdict(self)


def bench(
    kernel: str | Kernel,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    configs: ConfigLike | Iterable[ConfigLike] = (),
    *,
    timing: str = "",
    device: str = "",
    cores: int | None = None,
    timeout: float | str = DEFAULT_TIMEOUT_S,
    db: Db = None,
    server: str | None = None,
) -> list[BenchRow]:
    """Checks and times configs in turn with the stored winner, the default and the baseline.

    Returns a row for each of them and each shape, whose attributes and `to_dict()` have the keys of
    `tilewright bench --json`. A config that fails has that as its `status`.

    Args:
        kernel: A declared kernel, `"file.py:function"`, or a built-in name such as `"smm"`.
        shapes: As `tune` takes them.
        configs: Dicts, or text as `--config` takes it; one or several. Parameters that are left
            out have the default's values.
        timing: The timing mode. By default the kernel's own.
        device: A kind of device, or part of the name of a model on this host.
        cores: How many cores a CPU kernel gets. A kernel that starts threads needs it.
        timeout: The limit for building and checking one config.
        db: The store to look the winner up in. It is only read.
        server: A coordinator to ask for the winner, in place of `db`. Timing stays on this host.
    """
    source = KernelSource.of(kernel)
    plan = BenchPlan(source, shapes, configs, timing, device, cores, timeout, db, server)
    rows = [row for rows in plan.timed() for row in rows]
    warn_of(plan.notes)
    return rows


def lease_for(
    source: KernelSource, shapes: ShapeLike | Iterable[ShapeLike] | None, timeout: float | str
) -> Lease:
    """Holds the kernel's name, the shapes and the timeout to the rules of a tuning job."""
    listed = tuple(shapes_from(source.default_shapes if shapes is None else shapes))
    request = JobRequest(entry=source.runnable_entry(), shapes=listed, timeout_s=seconds(timeout))
    request.validate()
    key = source.bundle.address if source.bundle else ""
    return Lease(0, 0, TrialKind.SEARCH, source.entry, key, listed, request.timeout_s, 0.0)


@dataclass(frozen=True)
class Entrant:
    config: dict[str, Value]
    labels: list[str]


class BenchPlan:
    """What is to be timed for each shape, and where. All bad input is refused on making it."""

    def __init__(
        self,
        source: KernelSource,
        shapes: ShapeLike | Iterable[ShapeLike] | None,
        configs: ConfigLike | Iterable[ConfigLike],
        timing: str,
        device: str,
        cores: int | None,
        timeout: float | str,
        db: Db,
        server: str | None,
    ) -> None:
        given, lease = configs_from(configs), lease_for(source, shapes, timeout)
        if len(given) > MAX_CONFIGS:
            raise InputError(f"Give at most {MAX_CONFIGS} configs.")
        if timing:
            modes_named(timing)
        self.source, self.notes = source, list[str]()
        self.device = LocalDevice(source, replace(lease, timing=timing), local_slots(device, cores))
        if self.device.description.checked_against == "default":
            if reason := unfit_default(self.device.description.shapes):
                raise InputError(reason)
            self.notes.append("With no reference, results are only held to the default config's.")
        winners = self._winners(db, server)
        self.fields = [
            (shape, _entrants(shape, given, winners.get(canonical(shape.space.shape))))
            for shape in self.device.description.shapes
        ]
        shapes_here = self.device.description.shapes
        notes = (ignored(one.space, one.default, config) for one in shapes_here for config in given)
        self.notes += dict.fromkeys(filter(None, notes))

    def _winners(self, db: Db, server: str | None) -> dict[str, dict[str, Value]]:
        """By shape: the stored ones for this source, device and timing mode."""
        about = self.device.description
        shapes = [shape.space.shape for shape in about.shapes]
        query = self.source.query(shapes, about.target.device, about.timing)
        try:
            with closing(connect(db, server)) as store:
                answers = store.find(replace(query, version=about.version)).answers
        except NoStoreError as error:
            self.notes += [str(error)] if db else []
            return {}
        return {
            canonical(answer.shape): answer.config
            for answer in answers
            if answer.config
            and (answer.device, answer.timing) == (about.target.device, about.timing)
        }

    def timed(self, progress: Callable[[str], None] = ignore) -> Iterator[list[BenchRow]]:
        """Yields each shape's rows."""
        for shape, entrants in self.fields:
            progress(format_values(shape.space.shape))
            yield self._rows(shape, entrants, self._measured(shape, entrants))

    def _measured(
        self, shape: ShapeDescription, entrants: Sequence[Entrant]
    ) -> dict[str, Measurement]:
        lease = replace(self.device.lease, shapes=(shape.space.shape,))
        found, allowed = {}, []
        for config in (entrant.config for entrant in entrants):
            if broken := shape.space.broken_by(config):
                message = f"Breaks the constraint {broken!r}."
                found[canonical(config)] = Measurement(
                    config, Phase.SEARCH, Status.INVALID, message
                )
            else:
                allowed.append(config)
        with self.device.runner() as runner:
            # Alone first, as in a search: that finds out leaks, threads and hangs soonest.
            for config in allowed:
                report = self.device.run(runner, replace(lease, configs=(config,)))
                found[canonical(config)] = report.measurements[0]
            if sound := tuple(c for c in allowed if found[canonical(c)].status is Status.OK):
                final = replace(lease, kind=TrialKind.CONFIRM, configs=sound)
                report = self.device.run(runner, final)
                found |= {canonical(one.config): one for one in report.measurements}
        return found

    def _rows(
        self, shape: ShapeDescription, entrants: Sequence[Entrant], found: dict[str, Measurement]
    ) -> list[BenchRow]:
        about, default = self.device.description, found[canonical(shape.default)]
        rows = []
        for entrant in (*entrants, Entrant({}, [BASELINE])):
            if not (one := found.get(canonical(entrant.config))):
                continue
            row = BenchRow(
                about.name,
                about.target.device,
                about.timing,
                shape.space.shape,
                entrant.labels,
                entrant.config or None,
                one.status,
                one.message,
            )
            rows.append(_with_figures(row, one, default, shape) if one.samples_ns else row)
        return rows


def is_complete(rows: Sequence[BenchRow]) -> bool:
    """Whether one shape's named configs could all be timed, and some config was."""
    failed = [row for row in rows if row.status is not Status.OK]
    named = any(set(row.labels) - {WINNER, DEFAULT, BASELINE} for row in failed)
    return not named and len(failed) < len(rows)


def _entrants(
    shape: ShapeDescription, given: Sequence[Config], winner: dict[str, Value] | None
) -> list[Entrant]:
    labelled = [
        (f"config {number}", completed(shape.space, shape.default, config))
        for number, config in enumerate(given, 1)
    ]
    entrants: dict[str, Entrant] = {}
    for label, config in (*labelled, (WINNER, winner), (DEFAULT, shape.default)):
        if config:
            ordered = {name: config[name] for name in shape.space.names if name in config} | config
            entrants.setdefault(canonical(config), Entrant(ordered, [])).labels.append(label)
    return list(entrants.values())


def _with_figures(
    row: BenchRow, one: Measurement, default: Measurement, shape: ShapeDescription
) -> BenchRow:
    verdict = stats.describe(
        [one.samples_ns, default.samples_ns], 0, 1 if default.samples_ns else None
    )
    return replace(
        row,
        median_ns=verdict.median_ns,
        speedup=verdict.speedup,
        speedup_low=verdict.low,
        speedup_high=verdict.high,
        gflop_per_s=shape.flops and shape.flops / verdict.median_ns,
        gb_per_s=shape.bytes and shape.bytes / verdict.median_ns,
    )
