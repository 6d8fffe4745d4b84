"""Hands winners back to Triton's own autotuner."""

from collections.abc import Callable, Iterable
from typing import Any

from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.values import canonical
from tilewright_worker.backends import require
from tilewright_worker.backends.triton.options import config_arguments


def configs(
    answers: Answer | Iterable[Answer],
    *,
    pre_hook: Callable[[dict[str, Any]], object] | None = None,
) -> list[Any]:
    """The distinct winners as `triton.Config` objects, for `@triton.autotune(configs=...)`.

    Answers with no config are passed over. They hold no hooks: give the kernel's as `pre_hook`.
    """
    require("triton", "triton")
    import triton

    given = list(answers) if isinstance(answers, Iterable) else [answers]
    if not all(isinstance(answer, Answer) for answer in given):
        raise InputError("configs() takes the answers that tune() or best() returns.")
    distinct = {canonical(answer.config): answer.config for answer in given if answer.config}
    if not distinct:
        # Given an empty list, Triton would quietly use a config of its own.
        raise InputError("There is no winner among these answers. Tune the kernel first.")
    return [triton.Config(**config_arguments(one), pre_hook=pre_hook) for one in distinct.values()]
