"""Figures and answers in words, alike on a terminal and on a page."""

from collections import Counter
from collections.abc import Sequence

from tilewright_core.answer import Answer
from tilewright_core.audit import Audit
from tilewright_core.stats import MIN_SPEEDUP
from tilewright_core.values import Config, Shape, format_values
from tilewright_core.wording import count

_SHORT_CONFIG = 4
ONLY_THE_DEFAULT = "checked only against the default config"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def nanoseconds(time_ns: float | None) -> str:
    if time_ns is None:
        return "-"
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if time_ns >= 0.9995 * size:
            return f"{time_ns / size:.3g} {unit}" if time_ns < 1e12 else f"{time_ns / size:.0f} s"
    return f"{time_ns:.3g} ns"


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return (
                f"{seconds / size:.3g} {unit}"
                if seconds < 100 * size
                else f"{seconds / size:,.0f} {unit}"
            )
    return f"{seconds:.3g} s"


def verdict_text(answer: Answer) -> str:
    if answer.config is None:
        return "no valid config" if answer.measured_at else "no answer"
    if answer.source != "measured":
        return answer.source
    if not answer.confirmed:
        return "not confirmed"
    if answer.is_default:
        return "keep the default"
    if answer.speedup is None:
        return "no default to beat"
    return f"{answer.speedup:.2f}x ({answer.speedup_low:.2f} to {answer.speedup_high:.2f})"


def baseline_lead(answer: Answer) -> float | None:
    """How many times as fast as the kernel's baseline the winner is."""
    return (
        answer.baseline_ns / answer.median_ns if answer.baseline_ns and answer.median_ns else None
    )


def baseline_wins(answer: Answer) -> bool:
    return (baseline_lead(answer) or 1.0) * MIN_SPEEDUP < 1


def baseline_text(answer: Answer) -> str:
    if not (lead := baseline_lead(answer)):
        return ""
    return f"{lead:.{2 if lead >= 0.1 else 3}f}x" + ", the baseline wins" * baseline_wins(answer)


def without_hashes(shapes: Sequence[Shape]) -> list[Shape]:
    """Captured shapes keep the hash of their launches only where nothing else tells them apart."""
    short = {
        format_values(shape): {key: value for key, value in shape.items() if key != "launches"}
        for shape in shapes
        if isinstance(shape.get("launches"), str) and len(shape) > 1
    }
    uses = Counter(map(format_values, short.values()))
    plain = {text: shape for text, shape in short.items() if uses[format_values(shape)] == 1}
    return [plain.get(format_values(shape), shape) for shape in shapes] if plain else list(shapes)


def shared_keys(shapes: Sequence[Shape]) -> dict[str, str]:
    """The text values, such as a dtype, that all the shapes have. They go in a title, once."""
    shared = {k: v for k, v in shapes[0].items() if all(s.get(k) == v for s in shapes)}
    words = {key: value for key, value in shared.items() if isinstance(value, str)}
    return words if len(words) < len(shapes[0]) else {}


def config_text(config: Config) -> str:
    """In a long config, such as a program's layouts, only what is not left at `default`."""
    shown = {k: v for k, v in config.items() if v != "default" or len(config) <= _SHORT_CONFIG}
    rest = [f"({len(config) - len(shown)} at default)"] * (len(shown) < len(config))
    return " ".join([*(f"{key}={value}" for key, value in shown.items()), *rest])


def audit_lines(audit: Audit) -> list[str]:
    pruning = "No pruned config has been tried yet."
    if audit.pruned_tried:
        pruning = f"Of {count(audit.pruned_tried, 'pruned config')} tried as an audit, "
        pruning += f"{audit.pruned_won} beat the model's picks"
        closest = audit.pruned_slowdown
        pruning += (
            f"; the fastest took {closest:.2f}x the best time." if closest else "; all failed."
        )
    if not audit.pairs:
        return [pruning]
    share = audit.pairs_in_order / audit.pairs
    return [
        pruning,
        f"The model's ranking held for {share:.0%} of {count(audit.pairs, 'pair')} of configs; "
        "chance gives 50%.",
    ]
