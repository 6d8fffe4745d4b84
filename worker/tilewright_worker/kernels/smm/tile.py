"""The C for one register tile: its accumulators, its loop over k and its update of C.

With `fold` above 1, an accumulator keeps `fold` partial sums for each column side by side. A step
then multiplies `fold` adjacent elements of a row of A, repeated by a single load, with `fold`
interleaved rows of B. That fills the lanes which an n short of a whole vector would leave idle.
`edge_fold` does the same for the last, partial vector alone, which then sits out some steps.

The code around a tile (generate.py) provides `i` and `j`, its first row and column, and `first`
and `last`, which bound the group's entries in the stack.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tilewright_worker.kernels.smm.plan import TilePlan, Vector, cdiv
from tilewright_worker.kernels.smm.prefetch import prefetch
from tilewright_worker.kernels.smm.vectors import Portable


def hide(*names: str) -> str:
    """Makes the compiler forget what it knows of some variables.

    It then cannot unroll a loop on a hidden counter, and keeps each address from a hidden pointer
    as one register plus a constant.
    """
    operands = ", ".join(f'"+r"({name})' for name in names)
    return f'__asm__("" : {operands});'


def load_b(
    plan: TilePlan, ops: Portable, to: str, step: int, vector: Vector, depth: int
) -> list[str]:
    """Loads a vector's columns of `depth` rows of B, interleaved, from `step` steps past `pb`."""
    n, lanes, columns, fold = plan.problem.n, plan.lanes, vector.columns, vector.fold
    origin = step * plan.fold * n
    if fold == 1:
        return [ops.load(to, "pb", origin + columns.start, len(columns))]
    wanted = {
        place * fold + row: origin + row * n + column
        for place, column in enumerate(columns)
        for row in range(depth)
    }
    # Rows of a narrow B lie close together, and one load then serves several of them.
    windows: list[range] = []
    for offset in sorted(wanted.values()):
        joins = windows and offset < windows[-1].start + lanes
        windows.append(range(windows.pop().start if joins else offset, offset + 1))

    def taken(window: range, shift: int) -> dict[int, int]:
        return {lane: at - window.start + shift for lane, at in wanted.items() if at in window}

    lines = [ops.load(to, "pb", windows[0].start, len(windows[0]))]
    picks = taken(windows[0], 0)
    sources = [(ops.load("s", "pb", w.start, len(w)), taken(w, lanes)) for w in windows[1:]]
    if depth < fold:
        # Lanes past k must be zero on both sides, or an infinity in B would turn into a NaN.
        zeroed = {lane: lanes for lane in range(lanes) if lane % fold >= depth}
        sources.append(("s = (vec){0};", zeroed))
    for load, more in sources:
        picks |= more
        order = [picks.get(lane, lane) for lane in range(lanes)]
        lines += [load, f"{to} = {ops.shuffle(to, 's', order)};"]
        picks = {}
    if not sources:
        lines.append(f"{to} = {ops.shuffle(to, to, [picks.get(i, i) for i in range(lanes)])};")
    return lines


@dataclass(frozen=True)
class Tile:
    plan: TilePlan
    ops: Portable
    rows: int
    columns: int

    def lines(self) -> Iterator[str]:
        plan, p = self.plan, self.plan.problem
        vectors = range(len(self._vectors))
        scratch = ["s", *(f"b{v}" for v in vectors)]
        totals = [_total(*at) for at in product(range(self.rows), vectors, range(plan.chains))]
        for register, name in enumerate(scratch + totals):
            yield self.ops.declare(name, register) + (" = {0};" if name in totals else ";")
        yield f"real *pc = c + (int64_t)first[2] * {p.m * p.n} + i * {p.n} + j;"
        yield "const int32_t *entry = first;"
        if plan.pack:
            yield "const vec *pp = packed;"
        yield "do {"
        yield from self._product()
        yield "entry += 3;"
        if plan.group == 1:
            yield "} while (0);"
        elif plan.tiles == 1:
            # With nothing to revisit, the run's end is found on the way.
            yield "} while (entry != end && entry[2] == target);"
            yield "last = entry;"
        else:
            yield "} while (entry != last);"
        yield from self._update()

    @property
    def _vectors(self) -> list[Vector]:
        return self.plan.vectors(self.columns)

    def _product(self) -> Iterator[str]:
        plan, p = self.plan, self.plan.problem
        yield f"const real *pa = a + (int64_t)entry[0] * {p.m * p.k} + i * {p.k};"
        if not plan.pack:
            yield f"const real *pb = b + (int64_t)entry[1] * {p.k * p.n} + j;"
        b_pointer = "pp" if plan.pack else "pb"
        rounds = p.k // plan.fold // plan.unroll
        looped = rounds * plan.unroll if rounds > 1 else 0
        fetch = prefetch(plan, self.rows, self.columns, rounds if looped else 1)
        yield from fetch.before
        if looped:
            b_step = len(self._vectors) if plan.pack else plan.fold * p.n
            yield f"for (int left = {rounds}; left; left--) {{"
            yield hide("left", "pa", b_pointer)
            yield from self._steps(0, plan.unroll, fetch.each_round)
            yield f"pa += {plan.unroll * plan.fold}; {b_pointer} += {plan.unroll * b_step};"
            yield from fetch.between_rounds
            yield "}"
        if rest := plan.steps - looped:
            yield hide("pa", b_pointer)
            yield from self._steps(looped, rest, [] if looped else fetch.each_round)
            if plan.pack:
                yield f"pp += {rest * len(self._vectors)};"

    def _steps(self, done: int, count: int, prefetches: list[str]) -> Iterator[str]:
        """`count` steps along k, with the pointers already `done` steps in."""
        plan, ops = self.plan, self.ops
        slots = count * self.rows
        for step in range(count):
            k_done = (done + step) * plan.fold
            k_left = plan.problem.k - k_done
            due: dict[int, list[int]] = {}
            for v, vector in enumerate(self._vectors):
                if k_done % vector.fold:
                    continue
                due.setdefault(vector.fold, []).append(v)
                if plan.pack:
                    offset = (step * len(self._vectors) + v) * plan.lanes
                    yield ops.load(f"b{v}", "(const real *)pp", offset, plan.lanes)
                else:
                    yield from load_b(plan, ops, f"b{v}", step, vector, min(vector.fold, k_left))
            for row in range(self.rows):
                slot = step * self.rows + row
                start, stop = (cdiv(s * len(prefetches), slots) for s in (slot, slot + 1))
                yield from prefetches[start:stop]
                for fold, vectors in due.items():
                    yield from self._row(row, step, vectors, fold, min(fold, k_left))

    def _row(self, row: int, step: int, vectors: list[int], fold: int, depth: int) -> Iterator[str]:
        """Multiplies `depth` elements of a row of A into `vectors`, which share a fold."""
        plan, ops = self.plan, self.ops
        offset = row * plan.problem.k + step * plan.fold
        totals = [(_total(row, v, step % plan.chains), f"b{v}") for v in vectors]
        if len(totals) == 1 and fold == 1:
            yield ops.fma_element(*totals[0], "pa", offset)
            return
        if depth == fold:
            yield ops.repeat("s", "pa", offset, depth)
        else:
            yield ops.load("s", "pa", offset, depth)
            yield f"s = {ops.shuffle('s', 's', [i % fold for i in range(plan.lanes)])};"
        for total, b in totals:
            yield ops.fma(total, b, "s")

    def _update(self) -> Iterator[str]:
        plan, ops = self.plan, self.ops
        evens = [2 * lane % plan.lanes for lane in range(plan.lanes)]
        odds = [lane + 1 for lane in evens]
        stores = []
        for row in range(self.rows):
            for v, vector in enumerate(self._vectors):
                columns = vector.columns
                total, offset = _total(row, v, 0), row * plan.problem.n + columns.start
                for chain in range(1, plan.chains):
                    yield f"{total} += {_total(row, v, chain)};"
                for _ in range(vector.fold.bit_length() - 1):
                    halves = (ops.shuffle(total, total, picks) for picks in (evens, odds))
                    yield f"{total} = {' + '.join(halves)};"
                yield f"{ops.load('s', 'pc', offset, len(columns))} {total} += s;"
                stores.append(ops.store(total, "pc", offset, len(columns)))
        # Stores come last: a load that overlaps a recent masked store waits for it to retire.
        yield from stores


def _total(row: int, vector: int, chain: int) -> str:
    return f"c{row}_{vector}_{chain}"
