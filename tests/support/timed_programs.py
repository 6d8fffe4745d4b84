"""Small HLO modules, and their times on a made-up device."""

import math
from dataclasses import replace

import numpy as np

from tilewright_model.graph import reading

CALL_NS = 10_000
ELEMENT_NS = {"negate": 0.1, "abs": 0.1, "sign": 3.0, "tanh": 1.0, "sine": 6.0}
"""The same flops and bytes at very different paces, which a fit to those two cannot follow."""
FLOP_NS = 0.01
SUM = "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"


def chain(opcodes, n):
    """A compiled module, in which each step but a `dot` is a fusion."""
    shape, called, steps = f"f32[{n},{n}]", "", ""
    for i, opcode in enumerate(opcodes, 1):
        if opcode == "dot":
            step = f"dot(v{i - 1}, v0), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        else:
            called += (
                f"f{i} {{\n p{i} = {shape} parameter(0)\n ROOT r{i} = {shape} {opcode}(p{i})\n}}\n"
            )
            step = f"fusion(v{i - 1}), kind=kLoop, calls=f{i}"
        steps += f" {'ROOT ' * (i == len(opcodes))}v{i} = {shape} {step}\n"
    return f"HloModule chain\n{called}ENTRY main {{\n v0 = {shape} parameter(0)\n{steps}}}\n"


def step_times_ns(opcodes, n):
    each = (2 * n * FLOP_NS if opcode == "dot" else ELEMENT_NS[opcode] for opcode in opcodes)
    return {f"v{i}": n * n * element_ns for i, element_ns in enumerate(each, 1)}


def timed(opcodes, n, profiled=True, **fields):
    graph, times_ns = reading.from_hlo(chain(opcodes, n).encode()), step_times_ns(opcodes, n)
    profile = np.array([times_ns.get(one.name, math.nan) for one in graph.instructions])
    total_ns = CALL_NS + sum(times_ns.values())
    return replace(graph, time_ns=total_ns, node_times_ns=profile if profiled else None, **fields)


def drawn(count, seed, steps=(1, 4)):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        opcodes = rng.choice([*ELEMENT_NS, "dot"], rng.integers(*steps)).tolist()
        yield opcodes, int(2 ** rng.uniform(5, 9))


def loop(limit="constant(7)"):
    """Its body is one `sine`; with a `limit` that is no constant, the trips are unknown."""
    state = "(s32[], f32[64,64])"
    return f"""HloModule loop
body {{
 s = {state} parameter(0)
 i = s32[] get-tuple-element(s), index=0
 x = f32[64,64] get-tuple-element(s), index=1
 one = s32[] constant(1)
 next = s32[] add(i, one)
 y = f32[64,64] sine(x)
 ROOT t = {state} tuple(next, y)
}}
condition {{
 u = {state} parameter(0)
 j = s32[] get-tuple-element(u), index=0
 limit = s32[] {limit}
 ROOT more = pred[] compare(j, limit), direction=LT
}}
ENTRY main {{
 given = f32[64,64] parameter(0)
 zero = s32[] constant(0)
 start = {state} tuple(zero, given)
 ROOT repeat = {state} while(start), condition=condition, body=body
}}
"""


COLLECTIVES = f"""HloModule talk
{SUM}
scatter {{
 part = f32[4096] parameter(0)
 ROOT piece = f32[2048] reduce-scatter(part), dimensions={{0}}, to_apply=sum
}}
ENTRY main {{
 x = f32[4096] parameter(0)
 plain = f32[4096] all-reduce(x), replica_groups={{{{0,1}}}}, to_apply=sum
 begun = f32[4096] all-reduce-start(plain), replica_groups={{{{0,1}}}}, to_apply=sum
 ended = f32[4096] all-reduce-done(begun)
 local = f32[4096] tanh(ended)
 wrapped = ((f32[4096]), f32[2048]) async-start(local), calls=scatter
 ROOT unwrapped = f32[2048] async-done(wrapped)
}}
"""
