"""Winners as a Python module of `triton.Config` objects, which needs no Tilewright."""

import ast
import inspect
from functools import partial
from typing import Any, NamedTuple

from tilewright._formats import autoheuristic
from tilewright._formats.base.format import Format
from tilewright._formats.base.writing import Export, NothingToExport, check_kept_mode
from tilewright._formats.triton.choices import Choices, choices
from tilewright._formats.triton.failures import KnownFailures
from tilewright._io.files import File
from tilewright._runtime import triton_lookup
from tilewright_core import spelling
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.timing_modes import MODES
from tilewright_core.values import Config, Shape, Value, canonical
from tilewright_worker.frontends.triton.options import config_arguments

_HEAD = '''"""Tuned Triton configs, written by `tilewright export`.

Give CONFIGS to @triton.autotune, or launch with `**lookup(shape, default=...).all_kwargs()`.
"""

import functools
import warnings

import triton
'''

_IMPORTS = {
    "np": "import numpy as np",
    "torch": "import torch",
    "tl": "import triton.language as tl",
}
_MEMBER = """import enum


def _member(owner, name):
    # An enum's module has no one name, so its class is looked for among those that are loaded.
    found, kinds = set(), [enum.Enum]
    while kinds:
        kind = kinds.pop()
        kinds += kind.__subclasses__()
        if kind.__name__ == owner and name in kind.__members__:
            found.add(kind[name])
    if len(found) != 1:
        raise ImportError(f"{len(found)} enums have {owner}.{name}: import that one before this.")
    return found.pop()
"""

_CONFIGS = """\
# The winners that are not known to fail on any shape, since the autotuner checks no result.
CONFIGS = [_TUNED[i] for i in {}]
"""
_NO_CONFIGS = """
def __getattr__(name):
    # Given an empty list, the autotuner would quietly use a config of its own.
    raise AttributeError({} if name == "CONFIGS" else name)
"""


class _Entry(NamedTuple):
    device: str
    shape: Shape
    config: Config


def why_not_triton(answer: Answer) -> str:
    """The store does not name a kernel's language, so this goes by how and where it was timed."""
    backend = mode.backend if (mode := MODES.get(answer.timing)) else ""
    if backend == "cpu":
        return "it ran on a CPU"
    if backend == "jax":
        return "it is a JAX program"
    if answer.toolchain.startswith("driver ") and ", triton " not in answer.toolchain:
        return "its worker had no Triton"
    if answer.toolchain == autoheuristic.TOOL:
        return "its configs are Inductor's choices, which are for `heuristic --format inductor`"
    if answer.kernel == "smm" and "algorithm" in (answer.config or {}):
        return "it is CUDA C++"
    return ""


def export(job: Export) -> str:
    winners = _checked([answer for answer in job.winners if answer.source != "predicted"])
    kernel, failures = winners[0].kernel, KnownFailures().read(job.store, job.found.answers)
    new = {
        (a.device, canonical(a.shape)): _Entry(a.device, a.shape, a.config or {}) for a in winners
    }
    old, timings = job.existing(job.out, partial(_entries, kernel)) or ({}, {})
    known = {key: one for key, one in old.items() if not failures.at(one.config, *one[:2])}
    modes = {one.device: one.timing for one in winners if one.source == "measured"}
    for device in (
        {device for device, _ in known.keys() - new.keys()} & timings.keys() & modes.keys()
    ):
        check_kept_mode(job.out, [timings[device]], [modes[device]])
    entries = job.merged(job.out, known, new)
    if gone := len(old.keys() - entries.keys()):
        job.changes.append(f"Entries removed, as their configs are now known to fail: {gone:,}.")
    safe = choices(job.found.answers, failures)
    job.notes += safe.notes if safe.configs else [f"The module has no CONFIGS. {safe.why_none}"]
    toolchains = sorted({answer.toolchain for answer in winners})
    return _module(
        kernel, toolchains, timings | modes, [entries[key] for key in sorted(entries)], safe
    )


def _checked(winners: list[Answer]) -> list[Answer]:
    """Oldest first."""
    if not winners:
        raise NothingToExport("No shape has a confirmed winner.")
    for answer in winners:
        if reason := why_not_triton(answer):
            others = not all(map(why_not_triton, winners))
            raise InputError(
                f"{answer.kernel} on {answer.device} is not a Triton kernel: {reason}. "
                + (
                    "Choose a GPU with --device."
                    if others
                    else "`tilewright best --json` prints any kernel's winners."
                )
            )
    return sorted(winners, key=lambda answer: answer.measured_at or "")


def _call(config: Config) -> str:
    options = config_arguments({key: spelling.symbolic(config[key]) for key in sorted(config)})
    kwargs = ", ".join(f"{key!a}: {_source(value)}" for key, value in options.pop("kwargs").items())
    rest = "".join(f", {key}={_source(value)}" for key, value in options.items())
    return f"triton.Config(kwargs={{{kwargs}}}{rest})"


def _source(symbol: Any) -> str:
    def name(dotted: str) -> str:
        owner, _, rest = dotted.partition(".")
        if owner == "np":
            return f"np.dtype({rest!a})"
        return dotted if owner in spelling.MODULES else f"_member({owner!a}, {rest!a})"

    return spelling.written(symbol, name, ", ")


def _imports(configs: list[Config]) -> list[str]:
    """What the dtypes and enum members among the values need."""
    values = tuple(spelling.symbolic(value) for config in configs for value in config.values())
    owners = {name.partition(".")[0] for name in spelling.names_in(values)}
    lines = [_IMPORTS[owner] for owner in _IMPORTS if owner in owners]
    return lines + [_MEMBER] * bool(owners - _IMPORTS.keys()) + [""] * bool(owners)


def _value(node: ast.expr) -> Value:
    """The stored value that `_source` wrote."""

    class Named(ast.NodeTransformer):
        def visit_Call(self, call: ast.Call) -> ast.AST:
            *owner, name = map(ast.literal_eval, call.args)
            return ast.Attribute(ast.Name(owner[0] if owner else "np"), name)

    return spelling.stored(spelling.from_node(Named().visit(node)))


def _module(
    kernel: str,
    toolchains: list[str],
    timings: dict[str, str],
    entries: list[_Entry],
    safe: Choices,
) -> str:
    """Names and values appear only as literals, so no text of a user's can become code."""
    calls = dict.fromkeys([*(_call(one.config) for one in entries), *map(_call, safe.configs)])
    positions = {call: position for position, call in enumerate(calls)}
    listed = sorted(positions[_call(config)] for config in safe.configs)
    lines = [
        _HEAD,
        *_imports([*(one.config for one in entries), *safe.configs]),
        f"KERNEL = {kernel!a}",
        f"TOOLCHAINS = {toolchains!a}",
        f"TIMINGS = {dict(sorted(timings.items()))!a}",
        "",
        "_TUNED = [",
        *(f"    {call}," for call in calls),
        "]",
        "",
        "# The device, the shape, and the winner's position in _TUNED.",
        "WINNERS = [",
        *(f"    {(one.device, one.shape, positions[_call(one.config)])!a}," for one in entries),
        "]",
        "",
        _CONFIGS.format(listed) if listed else _NO_CONFIGS.format(ascii(safe.why_none)),
        _lookup(),
    ]
    return "\n".join(lines)


def _lookup() -> str:
    source = inspect.getsource(triton_lookup)
    return source[source.index("\ndef ") :]


def _entries(kernel: str, file: File) -> tuple[dict[tuple[str, str], _Entry], dict[str, str]]:
    """Those of an earlier export, and each device's timing mode. It is parsed, never run."""
    with file.text() as text:
        source = text.read()
    try:
        assigned = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
        values: dict[str, Any] = {ast.unparse(node.targets[0]): node.value for node in assigned}
        its_kernel = ast.literal_eval(values["KERNEL"])
        configs = []
        for call in (values.get("_TUNED") or values["CONFIGS"]).elts:
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            kwargs = given.pop("kwargs")
            named = zip(map(ast.literal_eval, kwargs.keys), kwargs.values, strict=True)
            options = [(key, node) for key, node in given.items() if ast.unparse(node) != "None"]
            configs.append({key: _value(node) for key, node in [*named, *options]})
        entries = {
            (device, canonical(shape)): _Entry(device, dict(shape), configs[position])
            for device, shape, position in ast.literal_eval(values["WINNERS"])
        }
        listed = dict(ast.literal_eval(values.get("TIMINGS", "{}")))
        timings = {str(device): str(timing) for device, timing in listed.items()}
    except (SyntaxError, ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise InputError(f"{file.name} is not a module that this format wrote.") from None
    if its_kernel != kernel:
        raise InputError(f"{file.name} holds the winners of {its_kernel!r:.60}, not of {kernel}.")
    return entries, timings


FORMAT = Format("triton", write=export)
