"""`tune` and `best` for Python programs. Heavy parts load only when they are called."""

import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import closing

from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows.answer_stores import located
from tilewright._workflows.connect import chosen_server, connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.request import layout_model, tuning_request
from tilewright_core.answer import Answer, Found
from tilewright_core.errors import InputError, NoStoreError, TilewrightError
from tilewright_core.job import DEFAULT_TIMEOUT_S, JobState
from tilewright_core.kernel import Kernel

_Location = str | os.PathLike[str] | None


def tune(
    kernel: str | Kernel,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    trials: int | None = None,
    time: float | str | None = None,
    total_trials: int | None = None,
    timeout: float | str = DEFAULT_TIMEOUT_S,
    seed: int = 0,
    strategy: str = "model",
    model: _Location = None,
    cold: bool = False,
    retry_failed: bool = False,
    device: str = "",
    priority: int = 0,
    db: _Location = None,
    server: str | None = None,
    ray: bool = True,
    workers: int | None = None,
    cores: int | None = None,
    builders: int | None = None,
) -> list[Answer]:
    """Tunes a kernel, as `tilewright tune` does, and returns one answer for each shape.

    Args:
        kernel: A declared kernel, `"file.py:function"`, or a built-in name such as `"smm"`.
        shapes: Dicts, text as `--shape` takes it, or paths of shape files; one or several.
            An HLO file needs none.
        trials: Distinct configs per shape, stored ones included. 100 unless there is a budget.
        time: A budget for the whole job, in seconds or as text such as `"10m"`.
        total_trials: A budget of configs for the whole job. Either budget goes to the shapes where
            it should gain most; a shape's key `weight` says how often it occurs.
        timeout: The limit for one trial.
        seed: Seeds the search.
        strategy: `model`, `random` or `exhaustive`.
        model: For a layout kernel, a file from `tilewright graph train` that steers the search.
        cold: Learn nothing from the kernel's other stored searches.
        retry_failed: Try again the configs that failed in earlier jobs.
        device: A kind of device, part of a model's name, or `each` for every model.
        priority: On a server, jobs with a higher one go first. From -100 to 100.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db` and of workers on this host. By default
            `$TILEWRIGHT_SERVER`, unless `db` is given.
        ray: Whether this host's workers run on Ray or as plain processes.
        workers: The most workers to start for each kind of device.
        cores: How many cores each CPU worker gets. A kernel that starts threads needs it.
        builders: How many configs are compiled ahead of each device.

    Raises:
        InputError: The request or the kernel's declaration is wrong.
        UnreachableError: The store or the server cannot be used.
        TilewrightError: Someone cancelled the job.
    """
    from tilewright._workflows.session import LocalFleet, Session

    server = chosen_server(db, server)
    source = KernelSource.of(kernel)
    trained = layout_model(model)
    request = tuning_request(
        source,
        shapes,
        time,
        timeout,
        server,
        trained,
        trials=trials,
        total_trials=total_trials,
        cold=cold,
        retry_failed=retry_failed,
        seed=seed,
        strategy=strategy,
        device=device,
        priority=priority,
    )
    with Session(db, server, LocalFleet(ray, workers, cores, builders)) as session:
        submitted = session.remote.submit(request, source.bundle, trained)
        if sent := source.sent_note():
            print(sent, file=sys.stderr)
        status = session.finish(submitted)
        if status.state is JobState.FAILED:
            raise InputError(status.message)
        if status.state is not JobState.DONE:
            raise TilewrightError(f"Job {status.id} was {status.state}. Its results are kept.")
        found = session.answers(status.id)
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    return located(found.answers, db, server)


def best(
    kernel: str | Kernel,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    predict: bool = False,
    device: str = "",
    db: _Location = None,
    server: str | None = None,
) -> list[Answer]:
    """The answer that stands for each device and shape; an empty list when there is none.

    A stored name finds the answers of every version of that kernel. A declared kernel or a
    `"file.py:function"` finds only those for that very source. With `predict`, a shape that was
    never tuned gets a config marked `predicted`, and a warning if it is far from all tuned shapes.
    """
    found = look_up(kernel, shapes or (), predict, device, db, server)
    for note in found.notes if found.answers and (predict or found.complete) else ():
        warnings.warn(note, stacklevel=2)
    return located(found.answers, db, server)


def look_up(
    kernel: str | Kernel,
    shapes: ShapeLike | Iterable[ShapeLike],
    predict: bool,
    device: str,
    db: _Location,
    server: str | None,
) -> Found:
    source = KernelSource.of(kernel)
    query = source.query(shapes_from(shapes), device)
    try:
        with closing(connect(db, server)) as store:
            if predict:
                from tilewright._workflows.predict import find_or_predict

                return find_or_predict(store, source, query)
            return store.find(query)
    except NoStoreError as error:
        return Found(notes=(str(error),), complete=False)
