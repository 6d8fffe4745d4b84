"""Software prefetch. Blocks lie at random addresses, which the hardware cannot foresee.

A burst of prefetches would stall on the miss queue, so each round of the loop over k issues an
equal share, spread between its multiplies.
"""

from dataclasses import dataclass, field

from tilewright_worker.kernels.smm.plan import TilePlan, cdiv

LINE_BYTES = 64


@dataclass(frozen=True)
class Prefetch:
    """C statements for one pass of a tile over one product."""

    before: list[str] = field(default_factory=list)
    each_round: list[str] = field(default_factory=list)
    between_rounds: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Stream:
    """A walk through one block, in bytes."""

    start: str
    stride: int
    offsets: list[int]
    """What a round fetches before it moves on by `stride`."""


def counts_passes(plan: TilePlan) -> bool:
    """Whether the tiles share out whole blocks, for which they need the variable `passes`."""
    return plan.prefetch > 0 and plan.tiles > 1 and (plan.prefetch_level == 2 or plan.group == 1)


def prefetch(plan: TilePlan, rows: int, columns: int, rounds: int) -> Prefetch:
    """For a tile of `rows` by `columns` whose loop over k has `rounds` rounds."""
    if not plan.prefetch:
        return Prefetch()
    p = plan.problem
    a_bytes, b_bytes = p.m * p.k * p.item_bytes, p.k * p.n * p.item_bytes
    if counts_passes(plan):
        # The first tile reads a whole group, so the blocks must come a group ahead.
        ahead = plan.prefetch + plan.group - 1
        before = [
            f"const int64_t at = passes / {plan.tiles} + {ahead}, share = passes++ % {plan.tiles};",
            "const int32_t *later = at < count ? stack + 3 * at : entry;",
        ]
        a, b = (_share(size, plan.tiles, rounds) for size in (a_bytes, b_bytes))
    else:
        ahead = 3 * plan.prefetch
        before = [f"const int32_t *later = end - entry > {ahead} ? entry + {ahead} : entry;"]
        row_bytes = p.k * p.item_bytes
        a = _run(f"i * {row_bytes}", cdiv(_reach(rows * row_bytes, a_bytes), rounds))
        b = _panel(plan, columns, rounds)
    streams = {"a": (a, a_bytes, 0), "b": (b, b_bytes, 1)}
    placed, between = [], []
    for name, (stream, size, column) in streams.items():
        # Integers, since the last addresses may lie past the array, where pointers may not.
        block = f"(uintptr_t){name} + (uintptr_t)later[{column}] * {size}"
        before.append(f"uintptr_t f{name} = {block} + {stream.start};")
        between.append(f"f{name} += {stream.stride};")
        for index, offset in enumerate(stream.offsets):
            call = (
                f"__builtin_prefetch((void *)(f{name} + {offset}), 0, {4 - plan.prefetch_level});"
            )
            placed.append((index / len(stream.offsets), call))
    return Prefetch(before, [call for _, call in sorted(placed)], between)


def _reach(size: int, pitch: int) -> int:
    """A run of `size` bytes that starts inside a cache line may reach into one line more."""
    aligned = all(x % LINE_BYTES == 0 or LINE_BYTES % x == 0 for x in (size, pitch))
    return size if aligned else size + LINE_BYTES - 1


def _run(start: str, stride: int) -> _Stream:
    lines = cdiv(stride, LINE_BYTES)
    return _Stream(start, stride, [line * cdiv(stride, lines) for line in range(lines)])


def _share(size: int, tiles: int, rounds: int) -> _Stream:
    stride = cdiv(_reach(size, size), tiles * rounds)
    return _run(f"share * {stride * rounds}", stride)


def _panel(plan: TilePlan, columns: int, rounds: int) -> _Stream:
    """The tile's columns of B."""
    p = plan.problem
    pitch, size = p.n * p.item_bytes, columns * p.item_bytes
    reach = _reach(size, pitch)
    if reach >= pitch:
        return _run("0", cdiv(_reach(p.k * pitch, p.k * pitch), rounds))
    depth = cdiv(p.k, rounds)
    offsets = [row * pitch + at for row in range(depth) for at in range(0, reach, LINE_BYTES)]
    return _Stream(f"j * {p.item_bytes}", depth * pitch, offsets)
