"""Learns to choose a config for unseen shapes, and writes that as a module."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright._workflows.connect import Db, connect
from tilewright._workflows.notes import warn_of
from tilewright_core.answer import unreferenced
from tilewright_core.errors import InputError, check_choice
from tilewright_core.kernel import Kernel
from tilewright_core.progress import OnProgress, ignore

if TYPE_CHECKING:
    from tilewright._formats.heuristic.building import Built

MODELS = ("boosted", "tree")
FORMATS = ("python", "inductor")
RISK = 0.01
_MAX_RISK = 0.5
_Path = str | os.PathLike[str]


def heuristic(
    kernel: str | Kernel,
    *,
    out: _Path,
    model: str = MODELS[0],
    format: str = FORMATS[0],
    evaluate: _Path | Iterable[_Path] = (),
    risk: float = RISK,
    seed: int = 0,
    device: str = "",
    timing: str = "",
    db: Db = None,
    server: str | None = None,
) -> dict[str, Any]:
    """Writes a module as `tilewright heuristic` does, and returns what its `--json` prints.

    The command's notes, such as that there are too few shapes to vouch for, are warnings here.
    Shapes that were last tuned with an older version of the kernel are left out.

    The module's `rank` and `choose` take a shape as a dict, in which `True` and `"True"` are the
    same, as are `torch.float16` and `"float16"`. A key that never varied may be left out; any other
    missing key raises `ValueError`. Candidates come back as they were given. One that was never
    stored is ranked by its parameters, or by the tile sizes in its label, and is never chosen.
    Those that break a constraint, are expected to fail or cannot be judged come last.

    Args:
        kernel: As for `best`.
        out: The Python file to write.
        model: `boosted`, or `tree` for one readable tree.
        format: `python`, or `inductor` to add a `LearnedHeuristic` class.
        evaluate: Stored kernels, or files that `import_files` recognises, to score it on as well.
        risk: The most of `choose`'s answers that may be wrong, that is, over 2% slow.
        seed: Seeds the split and the trees.
        device: Needed when the kernel has results for several devices.
        timing: Needed when it has results in several timing modes.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db`. By default `$TILEWRIGHT_SERVER`.

    Raises:
        InputError: An option is wrong, the results are too few, or `out` cannot be written.
        UnreachableError: The store or the server cannot be used.
        TilewrightError: There is no store yet.
    """
    listed = [evaluate] if isinstance(evaluate, str | os.PathLike) else evaluate
    further = [os.fspath(one) for one in listed]
    built = run_heuristic(
        kernel, Path(out), model, format, further, risk, seed, device, timing, db, server
    )
    warn_of(built.notes)
    return {"files": [os.fspath(out)], **asdict(built.report)}


def run_heuristic(
    kernel: str | Kernel,
    out: Path,
    model: str,
    format_name: str,
    evaluate: Iterable[str],
    risk: float,
    seed: int,
    device: str,
    timing: str,
    db: Db,
    server: str | None,
    progress: OnProgress = ignore,
) -> "Built":
    check_choice("model", model, MODELS)
    check_choice("format", format_name, FORMATS)
    if not (isinstance(seed, int) and 0 <= seed < 2**32):
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed!r:.40}.")
    if not (isinstance(risk, int | float) and 0 < risk <= _MAX_RISK):
        raise InputError(
            f"--risk is a share above 0 and up to {_MAX_RISK}, such as 0.05 for 5%, "
            f"not {risk!r:.40}."
        )
    if out.expanduser().is_dir() or not out.expanduser().parent.is_dir():
        raise InputError(f"{out} cannot be written: give --out a file in a folder that exists.")
    from tilewright._formats.heuristic import building
    from tilewright._workflows import heuristic_data, overwriting
    from tilewright._workflows.writing import write

    overwriting.check(out.expanduser())
    progress(0, "Reading the results")
    with closing(connect(db, server)) as store:
        sweeps = heuristic_data.stored(store, kernel, device, timing)
        answers = [sweep.answer for sweep in sweeps]
        further = {name: heuristic_data.named(store, name, answers) for name in evaluate}
    for_inductor = format_name == "inductor"
    built = building.build(sweeps, further, model, for_inductor, seed, float(risk), progress)
    write(out, built.text)
    built = replace(built, notes=[*built.notes, *unreferenced(answers)])
    if format_name == "inductor" and not out.name.startswith("_"):
        note = "Inductor loads only files whose names start with an underscore."
        return replace(built, notes=[*built.notes, note])
    return built
