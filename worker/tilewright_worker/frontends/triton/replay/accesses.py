"""What a kernel may do with each of its tensors, read from Triton's IR.

The analysis ignores the order of operations, so it errs towards "may". Tensors are numbered in
the order in which they appear among the arguments.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import make_backend

_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
_STORES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter"}
_ATOMICS = {"tt.atomic_rmw", "tt.atomic_cas", "tt.descriptor_reduce"}
_STORED_AT = {"tt.descriptor_scatter": 3, "tt.atomic_cas": 2}
"""Which operand is the data, where it is not the second."""
_DECIDING = {
    **dict.fromkeys(("scf.if", "scf.condition", "cf.cond_br", "tt.assert"), slice(1)),
    "scf.for": slice(3),
    "tt.gather": slice(1, 2),
}
"""The operands that choose what runs or what is fetched."""
_PASSING = ("scf.", "cf.", "arith.", "tt.ptr_to_int", "tt.print")
"""These may take a pointer and give none, yet touch no memory."""
_DOT = re.compile(r"tt\.dot (.*?): tensor<[\dx]+(\w+)[>,]")


@dataclass(frozen=True)
class Accesses:
    tensors: int
    read: frozenset[int]
    written: frozenset[int]
    atomic: frozenset[int]
    indices: frozenset[int]
    """Those whose contents bear on an address, a mask, a branch or a loop's length."""
    follows_addresses: bool
    """Whether it makes a pointer of an integer that it loads or is given."""
    epsilon: float
    """Of the coarsest type in which it multiplies matrices, or 0."""


def analyse(source: Any, target: Any, options: dict[str, Any]) -> Accesses:
    """Takes what `triton.compile` does, and runs only its first stage."""
    backend = make_backend(target)
    parsed, context = backend.parse_options(dict(options)), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions = backend.get_codegen_implementation(parsed)
    module = source.make_ir(target, parsed, functions, backend.get_module_map(), context)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, parsed, source.language)
    if "ttir" in stages:  # Gluon has no such stage, and its calls stay opaque.
        module = stages["ttir"](module, {})
    entry = module.get_function(module.get_entry_func_name())
    given = [entry.args(i) for i in range(entry.get_num_args())]
    flow = _Flow([value.id() for value in given if _is_pointer(value)])
    module.walk(flow.add)
    return flow.accesses(max(map(_epsilon, _DOT.findall(module.str_nodebug())), default=0.0))


def _epsilon(dot: tuple[str, str]) -> float:
    attributes, element = dot
    if element == "f16" or (element == "f32" and re.search(r"= tf32\b", attributes)):
        return 2.0**-10
    return 2.0**-7 if element.startswith(("bf", "f8")) else 0.0


def _is_pointer(value: Any) -> bool:
    kind = str(value.get_type())
    return "!tt.ptr" in kind or "!tt.tensordesc" in kind


class _Flow:
    """Which values each is computed from. That of a load comes from nothing but memory."""

    def __init__(self, pointers: list[int]) -> None:
        self._tensors = {value: i for i, value in enumerate(pointers)}
        self._from: dict[int, set[int]] = defaultdict(set)
        self._loads: dict[int, list[int]] = {}
        self._uses: dict[str, list[int]] = defaultdict(list)
        # By region: its block's arguments, its last operation's operands, and all that it uses.
        self._arguments: dict[int, list[int]] = {}
        self._last: dict[int, list[int]] = {}
        self._used: dict[int, list[int]] = defaultdict(list)
        self._jumps: list[int] = []
        self._targets: set[int] = set()

    def add(self, op: Any) -> None:
        """Operations come inner ones first."""
        if (block := op.get_block()) is None:
            return
        name, region = op.get_name(), block.get_parent().id()
        given = [op.get_operand(i) for i in range(op.get_num_operands())]
        made = [op.get_result(i) for i in range(op.get_num_results())]
        operands, results = [v.id() for v in given], [v.id() for v in made]
        arguments = [block.get_argument(i).id() for i in range(block.get_num_arguments())]
        if self._arguments.setdefault(region, arguments) != arguments:
            self._targets.update(arguments)
        self._last[region] = operands
        self._used[region] += operands
        self._uses["deciding"] += operands[_DECIDING.get(name, slice(0))]
        pointers = [v.id() for v in given if _is_pointer(v)]
        if name in _LOADS | _STORES | _ATOMICS:
            data = -1 if name in _LOADS else _STORED_AT.get(name, 1)
            self._uses["deciding"] += [v for i, v in enumerate(operands) if i != data]
            self._touch(operands[:1], results, name not in _STORES, name not in _LOADS)
            self._uses["atomic"] += operands[:1] * (name in _ATOMICS)
        elif regions := [op.get_region(i).id() for i in range(op.get_num_regions())]:
            self._nest(name, operands, results, regions)
        elif pointers and not name.startswith(_PASSING) and _is_opaque(name, made):
            self._uses["deciding"] += operands
            self._uses["opaque"] += pointers
            self._touch(pointers, results, True, True)
        else:
            self._uses["addresses"] += operands * (name == "tt.int_to_ptr")
            self._jumps += operands * name.startswith("cf.")
            self._join(results, operands)

    def _touch(self, pointers: list[int], results: list[int], reads: bool, writes: bool) -> None:
        self._loads.update(dict.fromkeys(results, pointers))
        self._uses["read"] += pointers * reads
        self._uses["written"] += pointers * writes

    def _nest(self, name: str, operands: list[int], results: list[int], regions: list[int]) -> None:
        arguments = [self._arguments.get(region, []) for region in regions]
        last = [self._last.get(region, []) for region in regions]
        pairs: list[tuple[list[int], list[int]]] = []
        if name == "scf.for":
            carried = arguments[0][1:]
            pairs = [(carried, operands[3:]), (carried, last[0]), (results, carried)]
        elif name == "scf.while":
            pairs = [(arguments[0], operands), (arguments[0], last[1])]
            pairs += [(arguments[1], last[0][1:]), (results, last[0][1:])]
        elif name == "scf.if":
            pairs = [(results, yielded) for yielded in last if yielded]
        elif name != "tt.func":
            self._join(results, operands + [v for region in regions for v in self._used[region]])
            self._join([v for each in arguments for v in each], operands)
        for values, origins in pairs:
            for value, origin in zip(values, origins, strict=True):
                self._from[value].add(origin)

    def _join(self, values: Iterable[int], origins: Iterable[int]) -> None:
        for value in values:
            self._from[value].update(origins)

    def _behind(self, values: Iterable[int]) -> set[int]:
        found, waiting = set(), list(values)
        while waiting:
            if (value := waiting.pop()) not in found:
                found.add(value)
                waiting += self._from[value]
        return found

    def _roots(self, values: Iterable[int]) -> frozenset[int]:
        return frozenset(self._tensors[v] for v in self._behind(values) if v in self._tensors)

    def accesses(self, epsilon: float) -> Accesses:
        self._join(self._targets, self._jumps)
        uses = self._uses
        loaded = [p for v in self._behind(uses["deciding"]) for p in self._loads.get(v, ())]
        return Accesses(
            tensors=len(self._tensors),
            read=self._roots(uses["read"]),
            written=self._roots(uses["written"]),
            atomic=self._roots(uses["atomic"] + uses["opaque"]),
            indices=self._roots(loaded + uses["opaque"]),
            follows_addresses=not all(self._roots([value]) for value in uses["addresses"]),
            epsilon=epsilon,
        )


def _is_opaque(name: str, results: list[Any]) -> bool:
    """Whether an operation on pointers, such as inline assembly, does more than derive others."""
    return name in ("tt.call", "tt.elementwise_inline_asm") or not any(map(_is_pointer, results))
