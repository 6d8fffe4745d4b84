"""Every answer, confirmed or not, as CSV, JSON or a Markdown table."""

import csv
import dataclasses
import io
import json
import re
from collections.abc import Iterator, Sequence

from tilewright._formats.base.format import Format
from tilewright._formats.base.writing import Export
from tilewright._io.figures import ONLY_THE_DEFAULT, baseline_text, config_text, nanoseconds
from tilewright_core.answer import Answer
from tilewright_core.retraction import HOW_TO_FORGET
from tilewright_core.values import format_values

_NESTED = ("shape", "config")
_FORMULA = re.compile(r"['\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _answers(job: Export) -> Sequence[Answer]:
    if without := sum(answer.config is None for answer in job.found.answers):
        job.notes.append(f"There is no valid config for {without} of the shapes. {HOW_TO_FORGET}")
        job.complete = False
    return job.found.answers


def as_json(job: Export) -> str:
    answers = [answer.to_dict() for answer in _answers(job)]
    return json.dumps(answers, indent=2, allow_nan=False) + "\n"


def as_csv(job: Export) -> str:
    rows = [dict(_cells(answer)) for answer in _answers(job)]
    order = [field.name for field in dataclasses.fields(Answer)]
    columns = {column for row in rows for column in row}
    text = io.StringIO()
    header = sorted(columns, key=lambda column: (order.index(column.partition(".")[0]), column))
    table = csv.DictWriter(text, header, quoting=csv.QUOTE_NONNUMERIC)
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def _cells(answer: Answer) -> Iterator[tuple[str, object]]:
    for name, value in answer.to_dict().items():
        if name in _NESTED:
            yield from ((f"{name}.{key}", _inert(inner)) for key, inner in (value or {}).items())
        else:
            yield name, _inert(value)


def _inert(value: object) -> object:
    """Spreadsheets run quoted formulas too. A leading ' also gets one, so that it can be undone."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_markdown(job: Export) -> str:
    groups: dict[tuple[str, str, str, str, str], list[Answer]] = {}
    for a in _answers(job):
        key = a.kernel, a.device, a.kernel_version, a.toolchain, a.timing
        groups.setdefault(key, []).append(a)
    lines = []
    for key, answers in groups.items():
        kernel, device, version, toolchain, timing = map(_code, key)
        checked = f"; {ONLY_THE_DEFAULT}" * (answers[0].checked_against == "default")
        beside = any(answer.baseline_ns for answer in answers)
        lines += [
            f"### {kernel} on {device}",
            "",
            f"Version {version}, toolchain {toolchain}, timing {timing}{checked}.",
            "",
            "| shape | default | tuned | speed-up (95% interval) |"
            + " baseline | vs baseline |" * beside
            + " trials | config |",
            "|---|--:|--:|---|" + "--:|---|" * beside + "--:|---|",
            *(_row(answer, beside) for answer in answers),
            "",
        ]
    return "\n".join(lines)


def _row(answer: Answer, with_baseline: bool) -> str:
    cells = [
        _code(format_values(answer.shape)),
        nanoseconds(answer.default_ns),
        nanoseconds(answer.median_ns),
        _verdict(answer),
        *[nanoseconds(answer.baseline_ns), baseline_text(answer) or "-"] * with_baseline,
        str(answer.trials),
        _code(config_text(answer.config or {})),
    ]
    # A table is cut into cells before code spans are read.
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _verdict(answer: Answer) -> str:
    if answer.config is None:
        return "no valid config"
    if answer.source != "measured":
        return f"{answer.source}, not measured here"
    if not answer.confirmed:
        return "not confirmed: only the best so far"
    if answer.is_default:
        return "keep the default"
    if answer.speedup is None:
        return "no default to compare with"
    return f"**{answer.speedup:.2f}x** ({answer.speedup_low:.2f} to {answer.speedup_high:.2f})"


def _code(text: str) -> str:
    """In a code span nothing acts: no markup or HTML, and no link, @mention or #reference."""
    if not (text := _BREAKS.sub(" ", text).strip()):
        return "-"
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


CSV = Format("csv", write=as_csv)
JSON = Format("json", write=as_json)
MARKDOWN = Format("markdown", write=as_markdown)
