"""The configs that failed, by kind and by message."""

import json
import re
from collections import Counter

from tilewright._report.blocks import Column, Table, clip
from tilewright._report.setup import Setup, config_label
from tilewright_core.record import Result
from tilewright_core.trial import Phase, Status

_MESSAGES_PER_KIND = 8
_COLUMNS = (
    Column("kind"),
    Column("count", "number"),
    Column("message", "message"),
    Column("for example", "code"),
)


def table(setup: Setup) -> Table | None:
    counts: dict[str, Counter[str]] = {}
    examples: dict[tuple[str, str], tuple[str, Result]] = {}
    for label, record in zip(setup.labels, setup.records, strict=True):
        for result in record.results:
            if result.status != Status.OK and result.phase != Phase.BASELINE:
                pattern = _pattern(result.message)
                counts.setdefault(result.status, Counter())[pattern] += 1
                examples.setdefault((result.status, pattern), (label, result))
    rows: list[tuple[str, ...]] = []
    for status, patterns in sorted(counts.items(), key=lambda item: -item[1].total()):
        common = patterns.most_common(_MESSAGES_PER_KIND)
        for pattern, number in common:
            label, result = examples[status, pattern]
            example = f"{config_label(json.loads(result.config_json))} at {label}"
            rows.append((status, f"{number:,}", clip(result.message, 1500), clip(example, 500)))
        if rest := patterns.total() - sum(number for _, number in common):
            rows.append((status, f"{rest:,}", "other messages", ""))
    caption = "Messages that differ only in their numbers or paths are counted together."
    return Table("Failures", _COLUMNS, rows, caption).without_empty_columns() if rows else None


def _pattern(message: str) -> str:
    return re.sub(r"/\S+|\d[\w.+-]*", "0", message[:300])
