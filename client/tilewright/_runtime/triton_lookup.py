"""The end of every module that `export --format triton` writes, from the first function on."""

# The text is copied as it stands into users' code, which has no annotations.
# mypy: allow-untyped-defs, allow-untyped-calls

import functools
import warnings
from typing import Any

# An exported module sets these above the copied part.
KERNEL = ""
_TUNED: list[Any] = []
WINNERS: list[tuple[str, dict[str, Any], int]] = []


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
