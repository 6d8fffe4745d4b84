"""Lets a launch function that was written for GPU tensors run on a builder's CPU tensors."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tilewright_core.errors import InputError

_IS_CUDA = torch.Tensor.is_cuda.__get__  # type: ignore[attr-defined]


@contextmanager
def host_as_gpu(launcher: str) -> Iterator[None]:
    """Tensors pass `is_cuda`, and those that are meant for the GPU stay on the host."""
    try:
        with _FakeDevice():
            yield
    except (AssertionError, RuntimeError, ValueError) as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") == "torch.cuda":
                raise InputError(
                    f"{launcher} uses torch.cuda.{frame.f_code.co_qualname.partition('.')[0]}, "
                    "but it also runs where there is no GPU, to compile. Make the figure a shape "
                    "key or a parameter, or guard the call with torch.cuda.is_available()."
                ) from None
        raise


class _FakeDevice(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function == _IS_CUDA:
            return True
        if function is torch.Tensor.cuda:
            return args[0]
        if function is torch.Tensor.to:
            args = tuple(map(_on_the_host, args))
        if kwargs and "device" in kwargs:
            kwargs = kwargs | {"device": _on_the_host(kwargs["device"])}
        return function(*args, **kwargs or {})


def _on_the_host(value: Any) -> Any:
    names_a_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return "cpu" if names_a_gpu else value
