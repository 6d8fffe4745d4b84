"""`tilewright db`."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import forget, options
from tilewright._cli.output import print_json, wrote
from tilewright._cli.progress import progress
from tilewright_core.errors import InputError
from tilewright_core.wording import count

app = typer.Typer(
    help="Upgrade, dump and load the store, and retract results.", no_args_is_help=True
)


@app.command()
def upgrade(db: options.Db = None, as_json: options.Json = False) -> None:
    """Create the store, or bring it to this release's schema."""
    from tilewright._workflows import db as workflow

    done = workflow.upgrade(db)
    if as_json:
        print_json({"from": done.before, "to": done.after})
    else:
        print(f"{done.store} is at schema {done.after}.")


@app.command()
def dump(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="Compressed if it ends in .gz. Give - for standard output."
        ),
    ],
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Write the whole store to a file, to move it, merge it into another, or keep a copy.

    The file is a snapshot, with the kernels' files in it. It appears whole or not at all, and
    replaces only an earlier dump. `--json` prints `files`, and `rows` for each table.
    """
    from tilewright._workflows import db as workflow

    if file == "-" and as_json:
        raise InputError("With --json the dump needs a file, since both would go to the output.")
    with _progress("Dumping") as counted:
        if file == "-":
            try:
                workflow.dump(db, sys.stdout.buffer, counted)
                sys.stdout.buffer.flush()
            except OSError as error:
                # Or Python would try again as it exits, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise InputError(f"The dump cannot be written: {error.strerror}.") from None
            return
        store, rows = workflow.dump(db, Path(file), counted)
    files = wrote([file], f"{_counted(rows)} of {store}")
    if as_json:
        print_json(files | {"rows": rows})


@app.command()
def load(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="What `db dump` wrote. Give - for standard input."),
    ],
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Add what a dump has and the store lacks. A dump that is refused adds nothing.

    It is first checked in temporary tables, which need about its uncompressed size on disk. On
    SQLite the merge gives way to other writers, so if it is killed, load the same dump again.

    `--json` prints `rows`, `added`, `removed`, `left_out`, `answers_replaced` and `jobs_updated`.
    """
    from tilewright._workflows import db as workflow

    name = "Standard input" if file == "-" else file
    with _opened(file) as source, _progress("Reading", "Merging") as counted:
        store, loaded = workflow.load(db, source, name, counted)
    if as_json:
        print_json(asdict(loaded))
        return
    print(f"Added {_counted(loaded.added)} to {store}.")
    for what, number in {
        "Measurements that it already had": (
            loaded.rows["measurements"] - loaded.added["measurements"] - loaded.left_out
        ),
        "Imported rows left out, since the store has replaced them": loaded.left_out,
        "Imported rows removed, since the dump has replaced them": loaded.removed,
        "Answers replaced": loaded.answers_replaced,
        "Jobs brought up to date": loaded.jobs_updated,
    }.items():
        if number:
            print(f"{what}: {number:,}.")


app.command()(forget.forget)


def _opened(file: str) -> io.BufferedReader:
    if file == "-" and os.isatty(0):
        raise InputError("Standard input is a terminal. Pipe a dump in, or give a file.")
    try:
        return open(0 if file == "-" else file, "rb", closefd=file != "-")
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None


def _counted(rows: dict[str, int]) -> str:
    parts = [count(rows[f"{noun}s"], noun) for noun in ("measurement", "answer", "job")]
    return f"{parts[0]}, {parts[1]} and {parts[2]}"


@contextmanager
def _progress(doing: str, after: str = "Finishing") -> Iterator[Callable[[int, int], None]]:
    with progress() as update:
        yield lambda done, total: update(done / max(1, total), doing if done < total else after)
