"""The progress of work that is no job: a bar on a terminal, and otherwise a line now and then."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tilewright._cli.output import errors, literal, say
from tilewright._workflows.listener import Listener
from tilewright_core.progress import OnProgress

_LINE_EVERY_S = 5.0


@contextmanager
def progress() -> Iterator[OnProgress]:
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

    said_at = time.monotonic()
    with Progress(
        SpinnerColumn(),
        BarColumn(20),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=1)

        def update(share: float, doing: str) -> None:
            nonlocal said_at
            # The end is held back, so that the spinner turns until the work is over.
            bar.update(task, completed=min(share, 0.99), description=literal(doing).plain)
            if not errors.is_terminal and time.monotonic() - said_at > _LINE_EVERY_S:
                say(f"{share:.0%}: {doing}")
                said_at = time.monotonic()

        yield update


@contextmanager
def listening() -> Iterator[Listener]:
    with progress() as update:
        yield Listener(update, say, lambda warning: say(warning, "yellow"))
