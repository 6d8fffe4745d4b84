"""The head of a capture's page: what its winners save of its kernels' time, and where."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright._report.blocks import Block, Column, Headlines, Note, Section, Table
from tilewright_core.savings import Savings

_COLUMNS = ("calls", "shapes confirmed", "share of the time", "its time covered", "its time saved")


class KernelShare(NamedTuple):
    name: str
    calls: int
    savings: Savings | None


def section(subject: str, whole: Savings, kernels: Sequence[KernelShare] = ()) -> Section:
    figures = (
        (f"{whole.time_saved:.1%}", "of the kernels' time saved"),
        (f"{whole.time_covered:.1%}", "of that time covered by confirmed answers"),
        (f"{whole.shapes_confirmed:,} of {whole.shapes:,}", "shapes confirmed"),
    )
    blocks: list[Block] = [Headlines(figures), Note(str(whole))]
    if kernels:
        dearest = sorted(kernels, key=lambda one: -one.savings.time_ns if one.savings else 0)
        columns = (Column("kernel", "code"), *(Column(name, "number") for name in _COLUMNS))
        caption = "A kernel's time is its calls times the time of the config that the program ran."
        blocks.append(Table("Kernels", columns, [_row(one, whole) for one in dearest], caption))
    return Section("Time saved", subject, "", tuple(blocks))


def _row(kernel: KernelShare, whole: Savings) -> tuple[str, ...]:
    if not (own := kernel.savings):
        return kernel.name, f"{kernel.calls:,}", "0", "not timed", "", ""
    shares = (own.time_ns / whole.time_ns, own.time_covered, own.time_saved)
    confirmed = f"{own.shapes_confirmed:,} of {own.shapes:,}"
    return kernel.name, f"{kernel.calls:,}", confirmed, *(f"{share:.1%}" for share in shares)
