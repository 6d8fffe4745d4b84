"""Winners as a Python module of `triton.Config` objects, which needs no Tilewright."""

from collections.abc import Sequence

from tilewright._exporting import Export
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.values import canonical
from tilewright_worker.backends.triton.options import config_arguments

_HEAD = '''"""Tuned Triton configs, written by `tilewright export`.

Give CONFIGS to @triton.autotune, or launch with `**lookup(shape, default=...).all_kwargs()`.
"""

import functools
import warnings

import triton
'''

_LOOKUP = '''
def _key(shape):
    # str() lets a torch or NumPy dtype stand for its name.
    return frozenset(
        (key, str(value).removeprefix("torch.") if key == "dtype" else value)
        for key, value in shape.items()
    )


_TABLE = {(device, _key(shape)): CONFIGS[i] for device, shape, i in WINNERS}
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


def _why_not_triton(answer: Answer) -> str:
    """The store does not name a kernel's language, so this goes by how and where it was timed."""
    if answer.timing == "wall":
        return "it ran on a CPU"
    if answer.timing == "wall-awaited":
        return "it is a JAX program"
    if answer.toolchain.startswith("driver ") and ", triton " not in answer.toolchain:
        return "its worker had no Triton"
    if answer.kernel == "smm" and "algorithm" in (answer.config or {}):
        return "it is CUDA C++"
    return ""


def export(job: Export) -> str:
    job.takes()
    return render(job.winners)


def render(answers: Sequence[Answer]) -> str:
    """Names and values appear only as literals, so no text of a user's can become code."""
    newest = {
        (answer.device, canonical(answer.shape)): answer
        for answer in sorted(answers, key=lambda answer: answer.measured_at or "")
        if answer.config
    }
    if not newest:
        raise InputError("There is no winner to export.")
    winners = [newest[key] for key in sorted(newest)]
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
    positions: dict[str, int] = {}
    rows = []
    for answer in winners:
        arguments = config_arguments(dict(sorted((answer.config or {}).items())))
        call = ", ".join(f"{key}={value!a}" for key, value in arguments.items())
        position = positions.setdefault(f"    triton.Config({call}),", len(positions))
        rows.append(f"    {(answer.device, answer.shape, position)!a},")
    lines = [
        _HEAD,
        f"KERNEL = {winners[0].kernel!a}",
        f"TOOLCHAINS = {sorted({answer.toolchain for answer in winners})!a}",
        "",
        "CONFIGS = [",
        *positions,
        "]",
        "",
        "# The device, the shape, and the winner's position in CONFIGS.",
        "WINNERS = [",
        *rows,
        "]",
        "",
        _LOOKUP,
    ]
    return "\n".join(lines)
