"""Keeps `torch.save` from writing values that an absent GPU never computed."""

import io
import os
import pickle
from contextlib import ExitStack, suppress
from functools import wraps
from typing import Any

import torch

from tilewright_core.errors import InputError
from tilewright_worker.frontends.gpu import operators
from tilewright_worker.frontends.gpu.swapping import swap


class _Finder(pickle.Pickler):
    def __init__(self, sink: Any) -> None:
        super().__init__(sink)
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return None
        self.tensors += operators.tensors_in(value)
        return 0


def _has_made_up_values(saved: Any) -> bool:
    with open(os.devnull, "wb") as sink:
        finder = _Finder(sink)
        with suppress(Exception):  # The save itself will say what cannot be pickled.
            finder.dump(saved)
    return any(operators.is_stale(one) or not operators.is_known(one) for one in finder.tensors)


def refuse_made_up_values(undo: ExitStack) -> None:
    """Before the file is opened, which would empty it."""

    @wraps(save := torch.save)
    def checked(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(f, io.BytesIO) and _has_made_up_values(obj):
            raise InputError(
                "The program saves tensors whose values were never computed, since there is no "
                "GPU. That would give a checkpoint of zeros: skip the save, or capture on a GPU."
            )
        save(obj, f, *args, **kwargs)

    for module in (torch, torch.serialization):
        swap(undo, module, save=checked)
