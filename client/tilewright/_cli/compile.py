"""`tilewright compile`."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

import typer
from rich.text import Text

from tilewright._cli import options
from tilewright._cli.output import is_too_wide, literal, print_json, say, show, show_rows, table
from tilewright._io.figures import config_text, without_hashes
from tilewright._workflows.capture_source import CaptureSource, source_of
from tilewright_core.values import format_values


def compile_kernel(
    kernel: options.RunnableOrCapture,
    target: Annotated[
        str,
        typer.Option(
            metavar="KIND:ARCH", help="cuda:90, hip:gfx942, tpu:v5e, or cpu. A capture has its own."
        ),
    ] = "",
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    kernels: options.Kernels = None,
    trials: Annotated[
        int, typer.Option(metavar="N", help="Configs per shape: the default, then random ones.")
    ] = 10,
    timeout: options.Timeout = "120",
    seed: options.Seed = 0,
    builders: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At once. By default one per core.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Compile configs for a device that need not be here, and say which would fit it.

    It stores nothing, and exits with 1 if no config of some shape compiled.

    For a GPU, each row has the registers and spilled bytes of a thread and the shared memory of a
    block: in JSON, registers, spill_bytes and shared_bytes, beside config and status. Of several
    launches, each is the largest. Triton's spills are a thread's whole stack, and AMD's registers
    are vector registers.
    """
    from tilewright._workflows.compile import compile_all

    def progress(done: int, total: int) -> None:
        if done * 10 // total > (done - 1) * 10 // total:
            say(f"compiled {done} of {total}")

    source = source_of(kernel, kernels or (), options.all_shapes(shape, shapes))
    compiled = compile_all(
        source,
        options.all_shapes(shape, shapes),
        target,
        trials=trials,
        timeout=timeout,
        seed=seed,
        builders=builders,
        progress=progress,
    )
    outcomes, notes = compiled.outcomes, compiled.notes
    if as_json:
        print_json([vars(outcome) for outcome in outcomes])
    elif outcomes:
        figures = {">registers": "registers", ">spills": "spill_bytes", ">shared": "shared_bytes"}
        if all(getattr(one, name) is None for one in outcomes for name in figures.values()):
            figures = {}
        named = isinstance(source, CaptureSource)
        shown = without_hashes([one.shape for one in outcomes])
        rows = [
            (
                *[literal(one.kernel)] * named,
                literal(format_values(shape)),
                literal(one.status, "green" if one.status == "ok" else "yellow"),
                literal(f"{one.build_s:.1f} s"),
                *(literal(_figure(getattr(one, name), name)) for name in figures.values()),
                literal(config_text(one.config))
                + literal(f"\n{one.message}" if one.message else "", "dim"),
            )
            for one, shape in zip(outcomes, shown, strict=True)
        ]
        _show([*["kernel"] * named, "shape", "status", ">time", *figures, "config"], rows)
    counts = Counter(outcome.status for outcome in outcomes)
    for line in filter(None, [", ".join(f"{n} {status}" for status, n in counts.items()), *notes]):
        say(line)
    if not compiled.complete:
        raise typer.Exit(1)


def _show(headers: Sequence[str], rows: Sequence[Sequence[Text]]) -> None:
    """A library's kernel can have a shape that fills a terminal, so there it becomes a title."""
    if not is_too_wide(whole := table(headers, rows)):
        show(whole)
        return
    at = headers.index("status")
    for title, own in groupby(rows, lambda row: " ".join(map(str, row[:at]))):
        show(literal(title, "bold"))
        show_rows(headers[at:], [row[at:] for row in own])


def _figure(value: int | None, name: str) -> str:
    return "" if value is None else f"{value:,}{' B' if name.endswith('_bytes') else ''}"
