"""`tilewright db`."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import print_json, wrote
from tilewright._cli.progress import progress
from tilewright._workflows import overwriting
from tilewright_core.errors import InputError

app = typer.Typer(help="Upgrade, dump and load the store.", no_args_is_help=True)


@app.command()
def upgrade(db: options.Db = None, as_json: options.Json = False) -> None:
    """Create the store, or bring it to this release's schema."""
    from tilewright_db.engine.database import Database
    from tilewright_db.engine.schema import REVISIONS

    with closing(Database(db, upgrade=True)) as database:
        if as_json:
            print_json({"from": database.found_revision, "to": REVISIONS[-1]})
        else:
            print(f"{database.name} is at schema {REVISIONS[-1]}.")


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
    """Write the whole store to a file, to move it, merge it into another, or keep a copy."""
    from tilewright_db.dump.dump import save, write
    from tilewright_db.engine.database import Database

    if file == "-" and as_json:
        raise InputError("With --json the dump needs a file, since both would go to the output.")
    with closing(Database(db, create=False)) as database, _progress("Dumping") as counted:
        if file == "-":
            try:
                write(database, sys.stdout.buffer, counted)
                sys.stdout.buffer.flush()
            except OSError as error:
                # Or Python would try again as it exits, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise InputError(f"The dump cannot be written: {error.strerror}.") from None
            return
        overwriting.check(Path(file), is_dump=True)
        rows = save(database, Path(file), counted)
    files = wrote([file], f"{_counted(rows)} of {database.name}")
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
    """Add what a dump has and the store lacks. It lands whole or not at all."""
    from tilewright_db.dump.lines import DumpReader
    from tilewright_db.dump.load import load
    from tilewright_db.engine.database import Database

    with _opened(file) as source:
        reader = DumpReader(source, "Standard input" if file == "-" else file)
        with closing(Database(db)) as database, _progress("Reading", "Merging") as counted:
            loaded = load(database, reader, counted)
    if as_json:
        print_json(asdict(loaded))
        return
    print(f"Added {_counted(loaded.added)} to {database.name}.")
    for what, count in {
        "Measurements that it already had": (
            loaded.rows["measurements"] - loaded.added["measurements"]
        ),
        "Answers replaced by the dump's": loaded.answers_replaced,
        "Jobs brought up to date": loaded.jobs_updated,
    }.items():
        if count:
            print(f"{what}: {count:,}.")


def _opened(file: str) -> io.BufferedReader:
    if file == "-" and os.isatty(0):
        raise InputError("Standard input is a terminal. Pipe a dump in, or give a file.")
    try:
        return open(0 if file == "-" else file, "rb", closefd=file != "-")
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None


def _counted(rows: dict[str, int]) -> str:
    names = ("measurements", "answers", "jobs")
    parts = [f"{rows[name]:,} {name[:-1] if rows[name] == 1 else name}" for name in names]
    return f"{parts[0]}, {parts[1]} and {parts[2]}"


@contextmanager
def _progress(doing: str, after: str = "Finishing") -> Iterator[Callable[[int, int], None]]:
    with progress() as update:
        yield lambda done, total: update(done / max(1, total), doing if done < total else after)
