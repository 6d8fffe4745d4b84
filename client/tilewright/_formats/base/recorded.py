"""Values as the JSON files of Kernel Tuner and its kin record them."""

import json
import math
from collections.abc import Mapping
from typing import Any

from tilewright._formats.base.reading import Reading
from tilewright._io.files import File
from tilewright_core.errors import InputError
from tilewright_core.imported import to_json
from tilewright_core.trial import MAX_SAMPLES
from tilewright_core.values import Value, check_value

# Early versions of Kernel Tuner wrote this time for a config that failed.
FAILED = 1e20
# Kernel Tuner takes a dimension that is left out to be 1.
_DIMENSIONS = 3


def number(recorded: object) -> float | None:
    if isinstance(recorded, bool) or not isinstance(recorded, int | float | str):
        return None
    try:
        return float(recorded)
    except ValueError:
        return None
    except OverflowError:
        return math.inf


def duration(recorded: object) -> float:
    """0 for what is not a time."""
    found = number(recorded)
    return found if found and 0 < found < FAILED else 0.0


def time(recorded: object) -> float | None:
    """A word is a failure. Text such as "1,5" is a time, and must not pass for one."""
    is_word = isinstance(recorded, str) and not any(map(str.isdigit, recorded))
    if number(recorded) is None and not (recorded is None or is_word):
        raise InputError(f"has the time {recorded!r:.40}, which is not a number.")
    return duration(recorded) or None


def samples(recorded: object, unit_ns: float) -> tuple[float, ...]:
    listed = recorded[:MAX_SAMPLES] if isinstance(recorded, list) else []
    return tuple(one * unit_ns for one in map(duration, listed) if one)


def flat(value: Any) -> Any:
    """A config holds plain, finite values, so any other is kept as its JSON: `[4, 8]`, `NaN`."""
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str)
    return value if is_plain else json.dumps(value, sort_keys=True)


def config(values: Mapping[str, Any]) -> str:
    try:
        return to_json({name: flat(value) for name, value in values.items()})
    except InputError as error:
        raise InputError(f"cannot be stored. {error}") from None


def shape(problem_size: object) -> dict[str, Value]:
    """One shape for every spelling of a size: 4096, [4096] and [4096.0, 1, 1] are the same."""
    if problem_size is None:
        return {}
    sizes = problem_size if isinstance(problem_size, list) else [problem_size]
    found = {}
    for axis, size in enumerate(sizes + [1] * (_DIMENSIONS - len(sizes))):
        figure = number(size)
        whole = figure is not None and figure.is_integer()
        found[f"problem_size_{axis}"] = check_value(
            int(figure or 0) if whole else size, "A value of `problem_size`"
        )
    return found


def filed_shape(size: dict[str, Value], file: File, reading: Reading) -> str:
    """A bare problem size says nothing to another kernel, so `--shape` takes its place."""
    text = to_json(size)
    if not (reading.options.shape and size):
        return text
    reading.replaced_size = first, name = reading.replaced_size or (text, file.name)
    if first != text:
        raise InputError(
            f"{name} and {file.name} have different problem sizes, and --shape would make them "
            "one. Import them one at a time."
        )
    return "{}"
