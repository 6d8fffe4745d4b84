"""XLA layout winners as a Python module that needs only JAX."""

import ast
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

from tilewright._formats.base.format import Format
from tilewright._formats.base.writing import Export
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.values import Value
from tilewright_worker.frontends.xla.sites import DEFAULT, OPTION

_PACKAGE = "tilewright_worker.frontends.xla"
_MODULES = ("sites", "hlo_text", "verify", "program", "hlo", "tuned")
_SITE = re.compile(r"(in|out)\d+|dot\d+_[lr]hs|conv\d+_(input|kernel)|reshape\d+_input")
_ORDER = re.compile(rf"{DEFAULT}|\d+(-\d+)+")

_HEAD = '''"""Tuned XLA layouts, written by `tilewright export`. This module needs only JAX.

    fast = wrap(function)       # or wrap("program.hlo"); with several winners, wrap(function, n=64)
    args = fast.place(*args)    # once, so that no call has to copy an input into its layout
    result = fast(*args)

A layout lists dimensions from major to minor. What a winner leaves out is the compiler's choice.
"""
'''

_WRAP = '''
def wrap(program: Any, device: str = "", /, **shape: Any) -> "Tuned":
    """The tuned function or HLO file, with the winner for a device's name and these shape keys."""
    found = [w for w in WINNERS if shape.items() <= w["shape"].items() and device in w["device"]]
    found = [w for w in found if w["shape"] == shape] or found
    found = [w for w in found if w["device"] == (device or jax.devices()[0].device_kind)] or found
    if len(found) != 1:
        known = "; ".join(f"{w['shape']} on {w['device']}" for w in found or WINNERS)
        matching = f"{len(found)} winners match" if found else "No winner matches"
        raise LookupError(f"{matching}. Name one of: {known}.")
    function = program if callable(program) else HloFile(Path(program)).function()
    return Tuned(function, found[0]["config"])
'''


def export(job: Export) -> str:
    return render(job.winners)


def render(answers: Sequence[Answer]) -> str:
    winners = "".join(map(_winner, answers))
    imports, bodies = zip(*map(_split, _MODULES), strict=True)
    lines = sorted({line for group in imports for line in group}, key=lambda t: (t[0] == "f", t))
    parts = [_HEAD, "\n".join(lines) + "\n", f"WINNERS = [\n{winners}]\n", _WRAP, *bodies]
    return "\n".join(parts)


def _winner(answer: Answer) -> str:
    config = answer.config or {}
    if not config or not all(is_choice(name, value) for name, value in config.items()):
        raise InputError(
            f"{answer.kernel} does not tune XLA layouts, so it has no jax export. "
            "That format is for kernels from tilewright.xla, and for HLO files."
        )
    chosen = {name: value for name, value in config.items() if value != DEFAULT}
    return "".join(_lines(answer, chosen))


def _lines(answer: Answer, chosen: dict[str, Value]) -> Iterator[str]:
    """Whatever a user or a device has named goes in through `repr`, never into a comment."""
    yield "    {\n"
    for key in ("kernel", "device", "toolchain", "shape", "speedup"):
        yield f"        {key!r}: {getattr(answer, key)!r},\n"
    if chosen:
        yield "        'config': {\n"
        yield from (f"            {name!r}: {value!r},\n" for name, value in chosen.items())
        yield "        },\n"
    else:
        yield "        'config': {},  # The compiler's own choices won.\n"
    yield "    },\n"


def is_choice(name: str, value: Value) -> bool:
    return name.startswith(OPTION) or bool(_SITE.fullmatch(name) and _ORDER.fullmatch(str(value)))


def _split(module: str) -> tuple[list[str], str]:
    """A module's imports from outside its package, one name a line, and the code after them."""
    source = files(_PACKAGE).joinpath(f"{module}.py").read_text(encoding="utf-8")
    nodes = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
    imports = [
        f"{ast.unparse(node).partition('import ')[0]}import {ast.unparse(name)}"
        for node in nodes
        for name in node.names
        if _PACKAGE not in ast.unparse(node)
    ]
    return imports, "".join(source.splitlines(keepends=True)[nodes[-1].end_lineno :])


FORMAT = Format("jax", write=export)
