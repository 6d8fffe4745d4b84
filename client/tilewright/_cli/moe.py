"""`tilewright moe`."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import options
from tilewright._cli.display import Display, conclude_job, place
from tilewright._cli.output import literal, print_answers, print_json, say, show, table, wrote
from tilewright._cli.progress import progress
from tilewright._io.figures import config_text
from tilewright._io.shape_text import values_of
from tilewright_core.job import DEFAULT_TIMEOUT_S, JobState
from tilewright_core.values import format_values

if TYPE_CHECKING:
    from tilewright._workflows.moe import MoeTable


def moe(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A config.json, its folder, or a name on the Hugging Face Hub."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the table is written.")
    ] = None,
    package: Annotated[
        str, typer.Option(metavar="NAME", help="vllm or sglang. By default the installed one.")
    ] = "",
    tp: Annotated[
        int, typer.Option("--tp", "--tp-size", metavar="N", help="The tensor-parallel size.")
    ] = 1,
    ep: Annotated[int, typer.Option(metavar="N", help="The expert-parallel size.")] = 1,
    dtype: Annotated[
        str,
        typer.Option(
            metavar="TYPE",
            help="bfloat16, float16, fp8_w8a8, int8_w8a8, int8_w8a16, int4_w4a16, or auto for "
            "the checkpoint's.",
        ),
    ] = "auto",
    block: Annotated[
        str | None,
        typer.Option(metavar="N,K", help="The weights that share a scale, or a group's size."),
    ] = None,
    shared_experts: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Shared experts that run among the routed ones. By default as the package would "
            "have it; give 0 for SGLang's --disable-shared-experts-fusion.",
        ),
    ] = None,
    batch_sizes: Annotated[
        str, typer.Option(metavar="1/8/64", help="By default the usual 18, from 1 to 4,096.")
    ] = "",
    is_partial: Annotated[
        bool, typer.Option("--partial", help="Write a table that its reader will stretch too far.")
    ] = False,
    gpu: Annotated[
        str, typer.Option(metavar="NAME", help="The package's name for the device.")
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the sizes and the file's name.")
    ] = False,
    target: Annotated[
        str, typer.Option(metavar="KIND:ARCH", help="Only compile, for a GPU such as cuda:90.")
    ] = "",
    trials: Annotated[
        str | None,
        typer.Option(metavar="N|auto", help="Configs per batch size: 100, or with --target 1."),
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="A budget for the job: 90s, 10m, 2h.")
    ] = None,
    timeout: options.Timeout = f"{DEFAULT_TIMEOUT_S:g}",
    timing: options.TimingToUse = "",
    device: options.Device = "",
    label: options.Label = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
    no_ray: options.NoRay = False,
    workers: options.Workers = None,
    builders: options.Builders = None,
) -> None:
    """Tune vLLM's or SGLang's fused-MoE kernel for a model, and write the table that it loads.

    Workers need the package; with --server, this host does not. All of a token's experts are taken
    to be on this GPU, as in the packages' own scripts. A .provenance file beside the table has the
    answer behind each entry.

    --json has package, kernel, layer, batch_sizes, file_name, compiled, answers and files.
    """
    from tilewright._workflows import moe as steps
    from tilewright._workflows.session import LocalFleet

    limit = options.trials(trials)
    sizes = values_of("--batch-sizes", batch_sizes.replace(",", "/")) if batch_sizes else []
    plan = steps.planned(model, package, tp, ep, dtype, block, shared_experts, sizes, gpu, target)
    notes: list[str] = []
    if not as_json:
        tokens = "/".join(map(str, plan.batch_sizes))
        print(f"kernel  {plan.kernel}\nshapes  tokens={tokens},{format_values(plan.layer)}")
        print(f"table   {plan.file_name}", flush=True)
    if target and not dry_run:
        with progress() as update:

            def compiled(done: int, total: int) -> None:
                update(done / total, f"compiled {done} of {total}")

            update(0, "compiling")
            plan, notes = steps.compiled(plan, target, limit, timeout, builders, compiled)
    elif not dry_run:
        folder = steps.checked_out(plan, out, is_partial)
        search = {
            "trials": limit,
            "time": time,
            "timeout": timeout,
            "timing": timing,
            "label": label,
        }
        fleet, note = LocalFleet(not no_ray, workers, None, builders), partial(say, style="dim")
        with Display(as_json) as display:
            ended = steps.tuned(plan, db, server, fleet, note, display, device=device, **search)
            display.ended(ended)
        answers = ended.found.answers
        if ended.status.state is not JobState.DONE or not any(one.config for one in answers):
            conclude_job(ended, as_json, place(db, server))
            raise typer.Exit(1)
        if not as_json:
            print_answers(answers)
        plan, notes = steps.written(plan, answers, folder, gpu, is_partial, db, server)
        wrote(plan.files)
        say(f"Serve with {steps.VARIABLES[plan.package]}={shlex.quote(str(folder.absolute()))}")
    _conclude(plan, notes, as_json)


def _conclude(plan: "MoeTable", notes: list[str], as_json: bool) -> None:
    for note in notes:
        say(note, "yellow")
    if as_json:
        done = {
            "compiled": [vars(one) for one in plan.compiled],
            "answers": [answer.to_dict() for answer in plan.answers],
            "files": list(map(str, plan.files)),
        }
        print_json(vars(plan) | done)
    elif plan.compiled:
        rows = [
            (
                str(one.shape["tokens"]),
                literal(one.status, "green" if one.status == "ok" else "yellow"),
                literal(config_text(one.config))
                + literal(f"\n{one.message}" if one.message else "", "dim"),
            )
            for one in plan.compiled
        ]
        show(table([">tokens", "status", "config"], rows))
    fitted = {one.shape["tokens"] for one in plan.compiled if one.status == "ok"}
    if (plan.compiled and fitted != set(plan.batch_sizes)) or not all(
        a.config for a in plan.answers
    ):
        raise typer.Exit(1)
