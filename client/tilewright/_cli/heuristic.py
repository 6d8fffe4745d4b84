"""`tilewright heuristic`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import literal, print_json, say, show, table, wrote
from tilewright._cli.progress import progress
from tilewright._workflows.heuristic import FORMATS, MODELS, RISK, run_heuristic

if TYPE_CHECKING:
    from tilewright_model.heuristic.evaluation import Evaluation


def heuristic(
    kernel: options.StoredKernel,
    out: Annotated[Path, typer.Option(metavar="FILE.py", help="The module to write.")],
    model: Annotated[
        str,
        typer.Option(
            "--model",
            metavar="NAME",
            help="boosted, or tree for one readable tree.",
            autocompletion=completion.one_of(MODELS),
        ),
    ] = MODELS[0],
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="python, or inductor for a LearnedHeuristic class.",
            autocompletion=completion.one_of(FORMATS),
        ),
    ] = FORMATS[0],
    also: Annotated[
        list[str] | None,
        typer.Option(
            "--evaluate",
            metavar="KERNEL_OR_PATH",
            help="Also score it on this stored kernel, or on files that import can read. "
            "Repeat for more.",
        ),
    ] = None,
    risk: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="The most of choose()'s answers that may be over 2% slow, up to 0.5. "
            "A higher risk gives more answers.",
        ),
    ] = RISK,
    seed: Annotated[int, typer.Option(metavar="S", help="Seeds the split and the trees.")] = 0,
    device: options.Device = "",
    timing: options.Timing = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Learn to choose a config for unseen shapes, and write a module with no dependencies."""
    with progress() as update:
        built = run_heuristic(
            kernel,
            out,
            model,
            format_name,
            also or (),
            risk,
            seed,
            device,
            timing,
            db,
            server,
            update,
        )
    for note in built.notes:
        say(note, "yellow")
    files = wrote([out], f"{built.report.size_bytes / 1000:,.0f} kB")
    if as_json:
        print_json(files | asdict(built.report))
    else:
        report = built.report
        show(
            literal(f"{report.kernel} on {report.device}", "bold"),
            literal(
                f"{report.training_shapes:,} shapes to train and {report.validation_shapes:,} to "
                f"validate; {report.unstable:,} of {report.measurements:,} times were unstable"
            ),
            table(
                ["data", ">shapes", ">right", ">wrong", ">unsure", ">choose()", ">rank()[0]"],
                [_row(*named) for named in [("test", report.test), *report.further.items()]],
            ),
            literal(
                "Right is within 2% of the best. The last two columns are slowdowns against the "
                "best, mean and worst: where choose() answers, and if the first rank is forced.",
                "dim",
            ),
        )


def _row(name: str, found: "Evaluation") -> list[str]:
    def slowdowns(mean: float | None, worst: float | None) -> str:
        return "-" if mean is None or worst is None else f"{mean:.2%}, {worst:.1%}"

    counts = (found.right, found.wrong, found.unsure)
    return [
        name,
        f"{found.shapes:,}",
        *(f"{count / found.shapes:.1%}" if found.shapes else "-" for count in counts),
        slowdowns(found.mean_slowdown, found.worst_slowdown),
        slowdowns(found.forced_mean_slowdown, found.forced_worst_slowdown),
    ]
