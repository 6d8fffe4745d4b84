"""Keeps `torch.save` from writing values that an absent GPU never computed."""

import os
import pickle
from contextlib import ExitStack, suppress
from functools import wraps
from typing import Any

import torch

from tilewright_core.errors import InputError
from tilewright_worker.frontends.gpu import operators
from tilewright_worker.frontends.gpu.swapping import swap


def _has_made_up_values(saved: Any, pickler: type) -> bool:
    tensors: list[torch.Tensor] = []

    def persistent_id(_: Any, value: Any) -> int | None:
        if not isinstance(value, torch.Tensor):
            return None
        tensors.extend(operators.tensors_in(value))
        return 0

    finder = type("Finder", (pickler,), {"persistent_id": persistent_id})
    # The save itself will say what cannot be pickled.
    with open(os.devnull, "wb") as sink, suppress(Exception):
        finder(sink).dump(saved)
    return any(operators.is_stale(one) or not operators.is_known(one) for one in tensors)


def refuse_made_up_values(undo: ExitStack) -> None:
    """Before the file is opened, which would empty it."""

    @wraps(save := torch.save)
    def checked(obj: Any, f: Any, pickle_module: Any = pickle, *args: Any, **kwargs: Any) -> None:
        # Pickling a storage comes through here, so looking into one would never end.
        if not torch.is_storage(obj) and _has_made_up_values(obj, pickle_module.Pickler):
            raise InputError(
                "The program saves tensors whose values were never computed, since there is no "
                "GPU. That would give a checkpoint of zeros: skip the save, or capture on a GPU."
            )
        save(obj, f, pickle_module, *args, **kwargs)

    for module in (torch, torch.serialization):
        swap(undo, module, save=checked)
