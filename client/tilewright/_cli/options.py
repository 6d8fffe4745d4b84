"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, overload

import typer

from tilewright._cli import completion
from tilewright_core import logs
from tilewright_core.errors import InputError
from tilewright_core.timing_modes import CHOICES
from tilewright_core.trial_budget import Trials
from tilewright_model.strategies import STRATEGIES
from tilewright_worker.kernels import KERNELS

DEFAULT_ADDRESS = "127.0.0.1:7421"
_KINDS = ("cpu", "cuda", "hip", "tpu")
_STORE = "Where results live"
_WORKERS = "Workers on this host"

RunnableKernel = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help=f"{', '.join(KERNELS.built_in)}, file.py:function, or an HLO file.",
        autocompletion=completion.runnable_kernels,
    ),
]
StoredKernel = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help="A stored name, or file.py:function for that very source.",
        autocompletion=completion.stored_kernels,
    ),
]
RunnableOrCapture = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help=f"{', '.join(KERNELS.built_in)}, file.py:function, an HLO file, or a capture.",
        autocompletion=completion.runnable_kernels,
    ),
]
StoredOrCapture = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help="A stored name, file.py:function for that very source, or a capture.",
        autocompletion=completion.stored_kernels,
    ),
]
Kernels = Annotated[
    list[str] | None,
    typer.Option(
        "--kernel",
        metavar="NAME",
        help="Of a capture, only this kernel. It may have wildcards: 'chunk_*'. Repeat for more.",
    ),
]
Timeout = Annotated[
    str, typer.Option(metavar="SECONDS", help="The limit for one trial, building included: 90, 5m.")
]
Seed = Annotated[int, typer.Option(metavar="S", help="Seeds the search.")]
Priority = Annotated[
    int,
    typer.Option(metavar="N", help="On a server, jobs with a higher one go first: -100 to 100."),
]
Label = Annotated[
    str, typer.Option(metavar="TEXT", help="A few words that `jobs list` shows, and filters by.")
]
LogFormat = Annotated[
    str,
    typer.Option(
        metavar="FORMAT",
        help="text, or json for one object a line.",
        autocompletion=completion.one_of(logs.FORMATS),
    ),
]
Strategy = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="model, random or exhaustive. An exhaustive `tune` tries every config, unless you "
        "limit its trials or time.",
        autocompletion=completion.one_of(STRATEGIES),
    ),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="SHAPE",
        help="m=23,n=23,k=23 or 23x23x23. A value may be a list (5/13/23) or a range (4..32:4). "
        "Repeat for more.",
    ),
]
ShapeFiles = Annotated[
    list[Path] | None,
    typer.Option("--shapes", metavar="FILE", help="A CSV, JSON or plain list of shapes."),
]
Device = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help=f"Only this device: a kind ({', '.join(_KINDS)}), or part of a model's name.",
        autocompletion=completion.one_of(_KINDS),
    ),
]
DeviceToTune = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help=f"Where to run: a kind ({', '.join(_KINDS)}), part of a model's name, or each for "
        "every model.",
        autocompletion=completion.one_of([*_KINDS, "each"]),
    ),
]
Timing = Annotated[
    str,
    typer.Option(
        metavar="MODE",
        help=f"Only results from this timing mode: {', '.join(CHOICES)}.",
        autocompletion=completion.one_of(CHOICES),
    ),
]
TimingToUse = Annotated[
    str,
    typer.Option(
        metavar="MODE",
        help="How to time a call: warm or cold; on a GPU also graph and graph-cold; for JAX warm "
        "or device. By default the kernel's own mode, or else cold on a GPU, and warm on a CPU and "
        "for JAX. Each mode has its own results.",
        autocompletion=completion.one_of(CHOICES),
    ),
]
Db = Annotated[
    str | None,
    typer.Option(
        metavar="PATH_OR_URL",
        help="The store. By default $TILEWRIGHT_DB, or a SQLite file in your data folder.",
        rich_help_panel=_STORE,
    ),
]
Server = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="A coordinator, as HOST:PORT, in place of a store. By default $TILEWRIGHT_SERVER.",
        rich_help_panel=_STORE,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
NoRay = Annotated[
    bool,
    typer.Option(
        "--no-ray",
        help="Run workers as plain processes, which start sooner.",
        rich_help_panel=_WORKERS,
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="At most this many for each kind of device. By default one per accelerator and "
        "per physical core.",
        rich_help_panel=_WORKERS,
    ),
]
Cores = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Cores for each CPU worker. Without it they get one, and refuse a kernel that starts "
        "threads.",
        rich_help_panel=_WORKERS,
    ),
]
Builders = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=64,
        metavar="N",
        help="Configs to compile ahead of each device, up to 64. By default, an accelerator's "
        "share of the cores; a CPU worker compiles on its own core.",
        rich_help_panel=_WORKERS,
    ),
]


def all_shapes(shape: list[str] | None, shapes: list[Path] | None) -> list[str | Path]:
    """What --shape and --shapes give together."""
    return [*(shape or ()), *(shapes or ())]


@overload
def trials(text: str) -> Trials: ...
@overload
def trials(text: None) -> None: ...
def trials(text: str | None) -> Trials | None:
    if text == "auto":
        return "auto"
    try:
        return None if text is None else int(text)
    except ValueError:
        raise InputError(f"--trials takes a whole number or auto, not {text!r:.60}.") from None
