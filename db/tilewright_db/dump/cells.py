"""How each type of column is spelt in a dump, and checked on its way back."""

import base64
import math
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from tilewright_core.values import storable
from tilewright_db.engine.tables import Json

Convert = Callable[[Any], Any]

_LAST_SECOND = 253_402_300_799  # Of the year 9999, past which a time cannot be shown.


def encoder(column: sa.Column[Any]) -> Convert | None:
    """For values other than null. None where JSON holds them as they are."""
    if isinstance(column.type, sa.LargeBinary):
        return lambda content: base64.b64encode(content).decode()
    if isinstance(column.type, sa.Double):
        return lambda number: number if math.isfinite(number) else str(number)
    return None


def decoder(column: sa.Column[Any], json_text: Convert) -> tuple[str, Convert]:
    """What the column holds, in words, and a function that raises on anything else."""
    match column.type:
        case Json():
            return "a JSON object or list", lambda data: json_text(_only(data, dict, list))
        case sa.LargeBinary():
            return "base64 text", lambda text: base64.b64decode(_only(text, str), validate=True)
        case sa.Boolean():
            return "true or false", lambda flag: _only(flag, bool)
        case sa.Integer():
            return "an integer", _integer
        case sa.Double():
            return ("a time", _time) if column.name.endswith("_at") else ("a number", _number)
        case sa.Text():
            return "text", lambda text: storable(_only(text, str))
    raise NotImplementedError(f"A dump has no spelling for {column} of type {column.type}.")


def _only(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError
    return value


def _integer(value: Any) -> Any:
    if type(value) is not int or abs(value) >= 2**62:
        raise ValueError
    return value


def _number(value: Any) -> float:
    if type(value) is float:
        return value
    return float(value if value in ("inf", "-inf", "nan") else _only(value, int))


def _time(value: Any) -> float:
    if not 0 <= (seconds := _number(value)) <= _LAST_SECOND:
        raise ValueError
    return seconds
