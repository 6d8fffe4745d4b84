"""`tilewright check`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from tilewright._cli import options
from tilewright._cli.output import literal, print_json
from tilewright._io.figures import config_text, without_hashes
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S
from tilewright_core.values import format_values

if TYPE_CHECKING:
    from tilewright._workflows.check import CheckResult

_STYLES = {"ok": "green", "failed": "bold red", "unchecked": "yellow"}
_BESIDE_A_TRACEBACK = 300
"""Characters of a message. A longer one is a compiler's, which the traceback has in full."""


def check(
    kernel: options.RunnableOrCapture,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    kernels: options.Kernels = None,
    config: Annotated[
        list[str] | None,
        typer.Option(
            "--config", metavar="CONFIG", help="In place of the default: rows=32,order=F, or JSON."
        ),
    ] = None,
    target: Annotated[
        str,
        typer.Option(
            metavar="KIND:ARCH",
            help="cuda:90, hip:gfx942, tpu:v5e, or cpu. By default the device that is here, or "
            "else one of those.",
        ),
    ] = "",
    timeout: Annotated[
        str,
        typer.Option(
            metavar="SECONDS",
            help="The limit for one step: 90, 5m. One in which the CPU stands in for the device "
            "gets a third, and is then unchecked.",
        ),
    ] = f"{DEFAULT_TIMEOUT_S:g}",
    as_json: options.Json = False,
) -> None:
    """Try a kernel's inputs, reference and default step by step, with full tracebacks.

    It needs no store and no device. The steps are declaration, inputs, reference, compile, build,
    run, compare and baseline, and each is ok, failed or unchecked. Without the device, use a small
    shape: Triton and Pallas are interpreted, JAX runs on the CPU, and CUDA C++ is only compiled.

    --json prints an object for each shape: kernel, shape, config, target, device (null if it is not
    here), ok, not_checked and steps. A step has name, status, message, traceback, output and
    elapsed_s.
    """
    from tilewright._workflows.check import check_each

    if config and config[1:]:
        raise InputError("check tries one --config. `tilewright bench` takes several.")
    results = []
    listed = options.all_shapes(shape, shapes) or None
    for result in check_each(
        kernel, listed, config[0] if config else None, target, timeout, kernels or ()
    ):
        results.append(result)
        if not as_json:
            print_steps(result)
            _print_conclusion(result)
    if as_json:
        print_json([result.to_dict() for result in results])
    if not all(result.ok for result in results):
        raise typer.Exit(1)


def print_steps(result: "CheckResult") -> None:
    console = Console(highlight=False, soft_wrap=True)
    where = f" on {result.device}" if result.device else f" for {result.target}, which is not here"
    name = f"{result.kernel} {format_values(*without_hashes([result.shape]))}".rstrip()
    console.print(literal(name, "bold") + literal(where if result.config else ""))
    if result.config:
        console.print(literal(f"config {config_text(result.config)}", "dim"))
    for step in result.steps:
        # The conclusion says why a step is unchecked.
        message, trace = ("", "") if step.status == "unchecked" else (step.message, step.traceback)
        if trace and len(message) > _BESIDE_A_TRACEBACK:
            message = ""
        status = literal(f"{step.status:10}" if message else step.status, _STYLES[step.status])
        console.print(literal(f"  {step.name:12}") + status + literal(message))
        if step.output.strip():
            for line in step.output.rstrip().split("\n"):
                console.print(literal(f"    | {line}", "dim"))
        if trace:
            for line in trace.rstrip().split("\n"):
                console.print(literal(f"    {line}"))


def _print_conclusion(result: "CheckResult") -> None:
    console = Console(highlight=False, soft_wrap=True)
    failed = [step.name for step in result.steps if step.status == "failed"]
    verdict = f"Failed: {', '.join(failed)}." if failed else "No step failed."
    console.print(literal(verdict, "bold red" if failed else "bold") + literal(" Not checked:"))
    for line in result.not_checked:
        console.print(literal(f"  - {line}"))
