"""Winners as a Python module of `triton.Config` objects, which needs no Tilewright."""

import ast
from functools import partial
from typing import Any, NamedTuple

from tilewright._autotune import Choices, choices
from tilewright._exporting import Export, NothingToExport
from tilewright._failures import KnownFailures
from tilewright._io.files import File
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.timing_modes import MODES
from tilewright_core.values import Config, Shape, canonical
from tilewright_worker.frontends.triton.options import config_arguments

_HEAD = '''"""Tuned Triton configs, written by `tilewright export`.

Give CONFIGS to @triton.autotune, or launch with `**lookup(shape, default=...).all_kwargs()`.
"""

import functools
import warnings

import triton
'''

_CONFIGS = """\
# The winners that are not known to fail on any shape, since the autotuner checks no result.
CONFIGS = [_TUNED[i] for i in {}]
"""
_NO_CONFIGS = """
def __getattr__(name):
    # Given an empty list, the autotuner would quietly use a config of its own.
    raise AttributeError({} if name == "CONFIGS" else name)
"""

_LOOKUP = '''
def _key(shape):
    # str() lets a torch or NumPy dtype stand for its name.
    return frozenset(
        (key, str(value).removeprefix("torch.") if key == "dtype" else value)
        for key, value in shape.items()
    )


_TABLE = {(device, _key(shape)): _TUNED[i] for device, shape, i in WINNERS}
_DEVICES = sorted({device for device, _, _ in WINNERS})
_KEYS = {frozenset(shape) for _, shape, _ in WINNERS}


@functools.cache
def _name(index):
    import torch

    return torch.cuda.get_device_name(index)


def _current_device():
    try:
        import torch

        if torch.cuda.is_available():
            return _name(torch.cuda.current_device())
    except ImportError:
        pass
    return _DEVICES[0] if len(_DEVICES) == 1 else None


def lookup(shape, device=None, default=None):
    """The triton.Config tuned for exactly this shape on this device, or else `default`.

    A winner says little about other shapes, so the nearest is never taken. `device` is a model's
    name: by default the current GPU's, or with no GPU the only one in the table.
    """
    device = device or _current_device()
    if device not in _DEVICES:
        warnings.warn(f"{KERNEL} was tuned on {_DEVICES}, not on {device!r}.", stacklevel=2)
    elif frozenset(shape) not in _KEYS:
        keys = sorted(map(sorted, _KEYS))
        warnings.warn(f"Shapes of {KERNEL} have the keys {keys}.", stacklevel=2)
    return _TABLE.get((device, _key(shape)), default)
'''


class _Entry(NamedTuple):
    device: str
    shape: Shape
    config: Config


def _why_not_triton(answer: Answer) -> str:
    """The store does not name a kernel's language, so this goes by how and where it was timed."""
    backend = mode.backend if (mode := MODES.get(answer.timing)) else ""
    if backend == "cpu":
        return "it ran on a CPU"
    if backend == "jax":
        return "it is a JAX program"
    if answer.toolchain.startswith("driver ") and ", triton " not in answer.toolchain:
        return "its worker had no Triton"
    if answer.kernel == "smm" and "algorithm" in (answer.config or {}):
        return "it is CUDA C++"
    return ""


def export(job: Export) -> str:
    job.takes()
    winners = _checked([answer for answer in job.winners if answer.source != "predicted"])
    kernel, failures = winners[0].kernel, KnownFailures().read(job.store, job.found.answers)
    new = {
        (a.device, canonical(a.shape)): _Entry(a.device, a.shape, a.config or {}) for a in winners
    }
    old = job.existing(job.out, partial(_entries, kernel)) or {}
    known = {key: one for key, one in old.items() if not failures.at(one.config, *one[:2])}
    entries = job.merged(job.out, known, new)
    if gone := len(old.keys() - entries.keys()):
        job.changes.append(f"Removed {gone:,} entries whose configs are now known to fail there.")
    safe = choices(job.found.answers, failures)
    job.notes += safe.notes if safe.configs else [f"The module has no CONFIGS. {safe.why_none}"]
    toolchains = sorted({answer.toolchain for answer in winners})
    return _module(kernel, toolchains, [entries[key] for key in sorted(entries)], safe)


def _checked(winners: list[Answer]) -> list[Answer]:
    """Oldest first."""
    if not winners:
        raise NothingToExport("No shape has a confirmed winner.")
    for answer in winners:
        if reason := _why_not_triton(answer):
            others = not all(map(_why_not_triton, winners))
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
    arguments = config_arguments(dict(sorted(config.items())))
    return f"triton.Config({', '.join(f'{key}={value!a}' for key, value in arguments.items())})"


def _module(kernel: str, toolchains: list[str], entries: list[_Entry], safe: Choices) -> str:
    """Names and values appear only as literals, so no text of a user's can become code."""
    calls = dict.fromkeys([*(_call(one.config) for one in entries), *map(_call, safe.configs)])
    positions = {call: position for position, call in enumerate(calls)}
    listed = sorted(positions[_call(config)] for config in safe.configs)
    lines = [
        _HEAD,
        f"KERNEL = {kernel!a}",
        f"TOOLCHAINS = {toolchains!a}",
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
        _LOOKUP,
    ]
    return "\n".join(lines)


def _entries(kernel: str, file: File) -> dict[tuple[str, str], _Entry]:
    """Those of a module that was exported earlier. It is parsed, never run."""
    with file.text() as text:
        source = text.read()
    try:
        assigned = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
        values: dict[str, Any] = {ast.unparse(node.targets[0]): node.value for node in assigned}
        its_kernel = ast.literal_eval(values["KERNEL"])
        configs = []
        for call in (values.get("_TUNED") or values["CONFIGS"]).elts:
            given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            config = given.pop("kwargs") | given
            configs.append({key: value for key, value in config.items() if value is not None})
        entries = {
            (device, canonical(shape)): _Entry(device, dict(shape), configs[position])
            for device, shape, position in ast.literal_eval(values["WINNERS"])
        }
    except (SyntaxError, ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise InputError(f"{file.name} is not a module that this format wrote.") from None
    if its_kernel != kernel:
        raise InputError(f"{file.name} holds the winners of {its_kernel!r:.60}, not of {kernel}.")
    return entries
