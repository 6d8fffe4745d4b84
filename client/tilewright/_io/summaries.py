"""The rows that spreadsheets and data frames put under a table: totals, means and the like."""

import math
import re
import statistics
from collections.abc import Callable, Sequence

_TOTALS = "totals?|totaux|totale|totaal|gesamt(?:summe|ergebnis)?|\u5408[\u8ba1\u8a08]|\u603b\u8ba1"
_TOTAL = re.compile(rf"\W*(grand |sub[ -]?)?({_TOTALS})( (of|for|all) .*| ?[(:].*|\W*)", re.I)

Statistic = Callable[[Sequence[float]], float]

_STATISTICS: list[tuple[str, Statistic]] = [
    (rf"(?:sub)?(?:{_TOTALS})|sum[ma]?|summe|somme|all|overall|\u03a3|\u2211", math.fsum),
    ("geomean", lambda values: statistics.geometric_mean(values) if min(values) > 0 else 0.0),
    ("average|avg|mean|mittelwert|moyenne", statistics.fmean),
    ("median", statistics.median),
    ("min|minimum", min),
    ("max|maximum", max),
    ("count", len),
    ("std|stdev|stddev", lambda values: statistics.stdev(values) if values[1:] else 0.0),
]
_NAMED = [(re.compile(rf"(?<!\w)({words})(?!\w)", re.I), one) for words, one in _STATISTICS]


def is_total(cell: str) -> bool:
    """No operation or layer has such a name, unlike `sum` or `max`."""
    return bool(_TOTAL.fullmatch(cell))


def is_aggregate(cell: str) -> bool:
    """Among numbers these are no value, as `max` or `all` may be."""
    return cell.strip(" :.*").lower() in ("sum", "average", "avg", "mean", "median", "geomean")


def is_label(cell: str) -> bool:
    """Whether the cell is nothing but the name of a statistic."""
    return is_total(cell) or any(words.fullmatch(cell.strip(" :.*")) for words, _ in _NAMED)


def statistic_in(cell: str) -> Statistic | None:
    return next((statistic for words, statistic in _NAMED if words.search(cell)), None)


def summarises(
    statistic: Statistic, row: dict[int, float], rows: Sequence[dict[int, float]]
) -> bool:
    """Whether each of a row's numbers, by column, is that of the other rows, perhaps rounded."""
    columns = {place: [other[place] for other in rows if place in other] for place in row}
    return bool(row) and all(
        values and abs(statistic(values) - row[place]) <= 0.5 for place, values in columns.items()
    )
