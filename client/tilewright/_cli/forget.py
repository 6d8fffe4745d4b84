"""`tilewright db forget`."""

import sys
from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.display import place
from tilewright._cli.output import literal, print_json, say, show, show_rows
from tilewright._io.figures import nanoseconds
from tilewright_core.answer import Answer
from tilewright_core.codec import to_data
from tilewright_core.errors import InputError
from tilewright_core.retraction import AnswerChange, ForgetRequest, Forgotten, Retraction
from tilewright_core.values import format_values
from tilewright_core.wording import count

_SHOWN = 20
_LAST_ID = 2**63 - 1


def forget(
    job: Annotated[
        int | None, typer.Option("--job", metavar="JOB", min=0, max=_LAST_ID, help="This job's.")
    ] = None,
    worker: Annotated[
        str, typer.Option(metavar="NAME", help="This worker's. It may have wildcards: 'node7-*'.")
    ] = "",
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --worker: from this date or time on, in UTC."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --worker: before this date or time.")
    ] = None,
    kernel: Annotated[
        str, typer.Option(metavar="NAME@VERSION", help="This version's, as `kernels` lists it.")
    ] = "",
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for --list to show.")] = "",
    undo: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=_LAST_ID, help="Bring back what this one retracted."),
    ] = None,
    as_list: Annotated[bool, typer.Option("--list", help="List the retractions.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do it without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")] = False,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Retract a job's, a worker's or a kernel version's results. It asks, and can be undone.

    Workers' names are in the `results` view, and change at each start. With no terminal, and
    neither `--yes` nor `--dry-run`, it changes nothing and exits with 2. A server needs an
    operator's token.

    `--json` prints `retraction`, `applied`, `results`, `shapes`, `workers`, `answers_changed`, and
    up to 10,000 `changes`, each with its answer `before` and `after`.
    """
    from tilewright._workflows import forget as workflow

    span = workflow.moment(since, "--since"), workflow.moment(until, "--until")
    asked = ForgetRequest(job, worker, kernel, undo, *span, reason)
    if as_list:
        if asked != ForgetRequest():
            raise InputError("--list takes nothing to retract or undo.")
        _list(workflow.listed(db, server), as_json)
        return

    def agrees(preview: Forgotten) -> bool:
        if not as_json:
            _show(preview, is_undo=undo is not None)
        return not dry_run and (yes or (not as_json and _asks()))

    done = workflow.forget(asked, db, server, agrees)
    if as_json:
        print_json(to_data(done))
    if not (done.applied or dry_run):
        raise InputError("Nothing was changed. To go ahead, give --yes.")
    if done.applied and not as_json:
        number = done.retraction.id
        undoing = f"tilewright db forget --undo {number}{place(db, server)}"
        made = f"Done. To undo it: {undoing}"
        show(literal(made if undo is None else f"Retraction {number} is undone."))


def _asks() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    sys.stdout.flush()
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _show(preview: Forgotten, is_undo: bool) -> None:
    results, shapes = count(preview.results, "result"), count(preview.shapes, "shape")
    verb = "brings back" if is_undo else "retracts"
    show(literal(f"This {verb} {results} of {preview.retraction.subject}, in {shapes}.", "bold"))
    if names := preview.workers:
        more = f" and {len(names) - 5:,} more" if names[5:] else ""
        show(literal(f"Measured by {', '.join(names[:5])}{more}."))
    if is_undo and preview.results < preview.retraction.results:
        show(
            literal("The rest stay out: another retraction covers them, or they were re-imported.")
        )
    if not preview.answers_changed:
        show(literal("No answer changes."))
        return
    show(literal(f"It changes {count(preview.answers_changed, 'answer')}:"))
    for change in preview.changes[:_SHOWN]:
        show(*map(literal, _lines(change)))
    if preview.answers_changed > _SHOWN:
        show(literal(f"and {preview.answers_changed - _SHOWN:,} more, which --json lists."))


def _lines(change: AnswerChange) -> list[str]:
    one = change.before or change.after
    assert one
    return [
        f"  {one.kernel} {format_values(one.shape)} on {one.device} ({one.timing})",
        f"    before: {_said(change.before)}",
        f"    after:  {_said(change.after)}",
    ]


def _said(answer: Answer | None) -> str:
    if answer is None:
        return "no answer"
    parts = [
        format_values(answer.config) if answer.config else "no valid config",
        nanoseconds(answer.median_ns) if answer.median_ns else "",
        "confirmed" if answer.confirmed else f"{answer.source}, not confirmed",
        count(answer.trials, "trial"),
        f"version {answer.kernel_version[:8]}" if answer.source == "measured" else "",
    ]
    return "; ".join(filter(None, parts))


def _list(found: list[Retraction], as_json: bool) -> None:
    def when(at: str | None) -> str:
        return (at or "")[:16].replace("T", " ")

    if as_json:
        print_json(to_data(found))
    elif not found:
        say("Nothing has been retracted.")
    else:
        rows = [
            [
                str(one.id),
                one.subject,
                f"{one.results:,}",
                one.made_by,
                when(one.made_at),
                f"{when(one.undone_at)} {one.undone_by}".strip(),
                one.reason,
            ]
            for one in found
        ]
        show_rows([">N", "of", ">results", "by", "made (UTC)", "undone", "reason"], rows)
