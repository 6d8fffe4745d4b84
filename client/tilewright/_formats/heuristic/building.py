"""Learns a heuristic, generates its module, and scores that very module."""

import math
import runpy
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

from tilewright._formats.heuristic import inductor, source
from tilewright_core.errors import InputError
from tilewright_core.progress import OnProgress, ignore
from tilewright_core.sweep import Sweep
from tilewright_core.values import canonical
from tilewright_core.wording import count
from tilewright_model.heuristic import cases, training
from tilewright_model.heuristic.evaluation import Chooser, Evaluation, evaluate

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class HeuristicReport:
    """What `--json` prints."""

    kernel: str
    device: str
    model: str
    settings: dict[str, int]
    seed: int
    size_bytes: int
    measurements: int
    unstable: int
    shapes_left_out: int
    training_shapes: int
    validation_shapes: int
    risk: float
    threshold: float | None
    """None when no confidence was safe."""
    test: Evaluation
    further: dict[str, Evaluation]


@dataclass(frozen=True)
class Built:
    text: str
    report: HeuristicReport
    notes: list[str]


def build(
    sweeps: Sequence[Sweep],
    further: Mapping[str, Sequence[Sweep]],
    model: str,
    for_inductor: bool,
    seed: int,
    risk: float,
    progress: OnProgress = ignore,
) -> Built:
    identity = inductor.identify(sweeps) if for_inductor else None
    sweeps, notes = _one_version(sweeps)
    about, filtered = sweeps[0].answer, cases.stable_cases(sweeps)
    split = cases.split(filtered.cases, seed)
    heuristic = training.train(sweeps, split, model == "tree", seed, risk, progress)
    text = source.module(heuristic, about, identity)
    if (size := len(text.encode())) >= MAX_BYTES:
        raise InputError(
            f"The module would take {size:,} bytes, and the limit is {MAX_BYTES:,}: the kernel's "
            "labels or constraints are too long or too many."
        )
    # Scoring needs no torch, so it leaves Inductor's class out.
    chooser = load(source.module(heuristic, about, None))

    progress(0.95, "Scoring the module")
    learnt = {canonical(case.shape) for case in split.train + split.validation}
    scored = {}
    for name, others in further.items():
        found = cases.stable_cases(others).cases
        try:
            scored[name] = evaluate(chooser, found)
        except ValueError as error:
            raise InputError(f"--evaluate {name}: these are another kernel's. {error}") from None
        if again := sum(canonical(case.shape) in learnt for case in found):
            notes.append(f"{name}: {again:,} of its {len(found):,} shapes were learnt from.")
        if others[0].answer.device != about.device:
            notes.append(f"{name} was timed on another device: {others[0].answer.device}.")

    threshold = heuristic.model.threshold
    if math.isinf(threshold):
        notes.append(
            f"No confidence kept wrong validation answers safely under {100 * risk:g}%, "
            "so only `rank` is of use. Add shapes, or allow a higher --risk."
        )
    elif (checked := len(split.validation if model == "tree" else learnt)) * risk < 3:
        notes.append(
            f"{checked} validation shapes are too few to show that "
            f"{100 * (1 - risk):g}% of `choose`'s answers are right."
        )
    report = HeuristicReport(
        about.kernel,
        about.device,
        model,
        heuristic.model.settings,
        seed,
        size,
        filtered.measurements,
        filtered.unstable,
        filtered.shapes_left_out,
        len(split.train),
        len(split.validation),
        risk,
        None if math.isinf(threshold) else threshold,
        evaluate(chooser, split.test),
        scored,
    )
    return Built(text, report, notes)


def load(text: str) -> Chooser:
    with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
        path = Path(folder, "heuristic.py")
        path.write_text(text, encoding="utf-8")
        return SimpleNamespace(**runpy.run_path(str(path)))


def _one_version(sweeps: Sequence[Sweep]) -> tuple[list[Sweep], list[str]]:
    """An older source's configs and constraints may mean nothing to the newest."""
    tuned = [sweep.answer for sweep in sweeps if sweep.space]
    newest = max(tuned, key=lambda answer: answer.measured_at or "", default=None)
    version = newest and newest.kernel_version
    kept = [s for s in sweeps if not s.space or s.answer.kernel_version == version]
    note = f"Left out {count(len(sweeps) - len(kept), 'shape')} tuned with an older version."
    if newest:
        # An import may spell a shape without the kernel's defaults.
        constant = {
            k: v for k, v in newest.shape.items() if all(a.shape.get(k) == v for a in tuned)
        }
        kept = [replace(s, answer=replace(s.answer, shape=constant | s.answer.shape)) for s in kept]
    return kept, [note] * (len(kept) < len(sweeps))
