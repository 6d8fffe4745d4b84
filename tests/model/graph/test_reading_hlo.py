"""HLO as text and as protos, with no JAX."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.graph_files import MODULE
from support.readers import DATA, real
from tilewright_core.errors import InputError
from tilewright_model.graph import reading
from tilewright_model.graph.names import NODE_FEATURE_NAMES
from tilewright_model.graph.program import Array
from tilewright_model.graph.reading import features, limits, text
from tilewright_proto.hlo_pb2 import HloModuleProto, HloProto

OLD = """HloModule sums:

%add (x: f32[], y: f32[]) -> f32[] {
  %x = f32[] parameter(0)
  %y = f32[] parameter(1)
  ROOT %sum = f32[] add(f32[] %x, f32[] %y)
}

ENTRY %main (a: f32[4,8], b: f32[8,2]) -> f32[4] {
  %a = f32[4,8]{1,0} parameter(0), sharding={maximal device=0}
  %b = f32[8,2]{0,1} parameter(1)
  %product = f32[4,2]{1,0} dot(f32[4,8]{1,0} %a, f32[8,2]{0,1} %b), lhs_contracting_dims={1}
  %zero = f32[] constant(f32[] -inf), control-predecessors={%a}
  ROOT %rows = f32[4]{0} reduce(f32[4,2]{1,0} %product, f32[] %zero), dimensions={1}, to_apply=%add
}
"""
NEW = r"""HloModule sums, is_scheduled=true, entry_computation_layout={(f32[4,8]{1,0})->f32[4]{0}}

FileNames
1 "https://a/b{.py"

FileLocations
1 {file_name_id=1 line=3}

%add (x: f32[], y: f32[]) -> f32[] {
  %x = f32[]{:T(128)} parameter(0), literal=s32[2]{0} {1, 2}
  %y = f32[]{:T(128)} parameter(1), replica_groups=mesh['a'=2] {'a'}
  ROOT %sum = f32[]{:T(128)} add(%x, /*index=1*/%y), replica_groups=[2,4]<=[4,2]T(1,0)
}, execution_thread="host"

ENTRY %main (a: f32[<=4,8], b: f32[8,2]) -> f32[4] {
  %a = f32[<=4,8]{1,0:T(8,128)(2,1)S(1)} parameter(0)  // "A remark
  %b = f32[8,2]{0,1} parameter(1), backend_config={"a":["}\"", {"b":"/*"}]}
  %product = f32[4,2]{1,0} dot(%a, %b),
      lhs_contracting_dims={1}, metadata={op_type="a, b" stack_frame_id=1}
  %zero = f32[] constant({...}), literal=s32[] 1
  %rows = f32[4]{0} reduce(%product, %zero), dimensions={1}, to_apply=%add
}"""


def read(source):
    return reading.from_hlo(source.encode())


def entry(*lines, before=""):
    return f"HloModule m\n{before}\nENTRY main {{\n" + "\n".join(lines) + "\n}"


def assert_same(one, other):
    for name in ("opcodes", "features", "edges", "calls", "starts"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    assert one.instructions == other.instructions


def set_features(graph, node=-1):
    row = graph.features[node]
    return {NODE_FEATURE_NAMES[c]: row[c] for c in np.flatnonzero(row != features.blank(1)[0])}


def test_a_module_has_data_edges_call_edges_and_instructions():
    graph = read(MODULE)
    assert graph.edges.tolist() == [[2, 0], [2, 1], [5, 3], [5, 4], [7, 5], [7, 6]]
    assert (graph.calls.tolist(), graph.starts.tolist()) == ([[7, 2]], [0, 3])
    assert [one.flops for one in graph.instructions] == [0, 0, 1, 0, 0, 128, 0, 4]
    assert graph.instructions[4].outputs == (Array("f32", (8, 2), (0, 1)),)
    assert set_features(graph, 4) == {
        "shape_element_type_is_f32": 1,
        "shape_dimensions_0": 8,
        "shape_dimensions_1": 2,
        "shape_dimensions_sum": 10,
        "shape_dimensions_product": 16,
        "parameter_number": 1,
        "layout_minor_to_major_1": 1,
    }


@pytest.mark.parametrize(
    "data",
    [
        OLD.encode(),
        NEW.encode(),
        " ".join(MODULE.split()).encode(),
        MODULE.partition("\n")[2].encode(),
        NEW.replace("\n", " \r\n").encode("utf-8-sig"),
        NEW.replace("\n", "\r").encode("utf-16"),
        text.parse(MODULE).SerializeToString(),
        HloProto(hlo_module=text.parse(MODULE)).SerializeToString(),
    ],
    ids=["old", "new", "one line", "no header", "windows", "utf-16", "module", "proto"],
)
def test_every_spelling_gives_the_same_graph(data):
    assert_same(reading.from_hlo(data), read(MODULE))


def test_the_features_of_a_convolution():
    graph = read(
        entry(
            "x = bf16[1,4,9] parameter(0)",
            "w = bf16[3,2,6] parameter(1)",
            "c = bf16[1,5,6] convolution(x, w), dim_labels=bf0_0io->b0f, feature_group_count=2,",
            "  window={size=3 stride=2 pad=1_2 rhs_reversal=1}",
        )
    )
    found = set_features(graph)
    window = {"size_0": 3, "stride_product": 2, "padding_low_sum": 1, "padding_high_0": 2}
    window |= {"base_dilation_0": 1, "window_reversal_true_count": 1}
    assert {name: found[f"window_{name}"] for name in window} == window
    numbers = {name[24:]: value for name, value in found.items() if name.startswith("convolution")}
    assert numbers == {
        "input_feature_dim": 1,
        "input_spatial_dims_0": 2,
        "kernel_input_feature_dim": 1,
        "kernel_output_feature_dim": 2,
        "output_feature_dim": 2,
    }
    assert (found["feature_group_count"], found["batch_group_count"]) == (2, 1)
    assert [found.get(f"layout_minor_to_major_{axis}", 0) for axis in range(3)] == [2, 1, 0]


@settings(max_examples=60)
@given(*[st.integers(1, 6)] * 6, st.integers(-2, 4))
def test_a_convolution_counts_the_products_with_real_inputs(size, taps, out, step, gap, wide, pad):
    window = f"size={taps} stride={step} pad={pad}_0 lhs_dilate={gap} rhs_dilate={wide}"
    graph = read(
        entry(
            f"x = f32[2,{size},3] parameter(0)",
            f"w = f32[{taps},3,5] parameter(1)",
            f"c = f32[2,{out},5] convolution(x, w), window={{{window}}}, dim_labels=b0f_0io->b0f",
        )
    )
    pairs = itertools.product(range(out), range(taps))
    hits = sum(at * step + tap * wide - pad in range(0, size * gap, gap) for at, tap in pairs)
    assert graph.instructions[-1].flops == 2 * hits * 2 * 3 * 5


def loop(start, direction, bound, step, more=""):
    state = "(s32[], s32[])"
    parts = f"s = {state} parameter(0)\n i = s32[] get-tuple-element(s), index=1\n"
    parts += "n = s32[] get-tuple-element(s), index=0\n"
    body = f"body {{ {parts} d = s32[] constant({step})\n j = s32[] add(d, i)\n"
    body += f"t = {state} tuple(n, j) }}"
    test = f"test {{ {parts} c = pred[] compare(i, n), direction={direction} }}"
    lines = f"i = s32[] {start}", f"n = s32[] constant({bound})", f"t = {state} tuple(n, i)"
    last = f"w = {state} while(t), condition=test, body=body{more}"
    return read(entry(*lines, last, before=f"{test}\n{body}"))


@settings(max_examples=80)
@given(st.sampled_from(["LT", "LE", "GT", "GE", "NE"]), *[st.integers(-6, 6)] * 3)
def test_a_counted_loop_has_the_trips_of_running_it(direction, start, bound, step):
    holds = getattr(int, f"__{direction.lower()}__")
    expected = next((n for n in range(20) if not holds(start + n * step, bound)), None)
    assert loop(f"constant({start})", direction, bound, step).instructions[-1].trips == expected


def test_a_loop_with_an_unknown_start_has_only_the_trips_that_xla_notes():
    graph = loop("parameter(0)", "LT", 9, 1)
    assert graph.instructions[-1].trips is None
    assert [graph.instructions[n].opcode for n in graph.instructions[-1].called] == [
        "tuple",
        "compare",
    ]
    for config in ('{"known_trip_count":{"n":"12"}}', r'"{\"known_trip_count\":{\"n\":\"12\"}}"'):
        graph = loop("parameter(0)", "LT", 9, 1, f", backend_config={config}")
        assert graph.instructions[-1].trips == 12


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\n  \n",
        b"HloModule empty\n",
        b"m,n,time\n1,2,3\n",
        HloProto(hlo_module={}).SerializeToString(),
        *(HloModuleProto(name="m" * size).SerializeToString() for size in (1, 9, 40)),
        *(HloProto(hlo_module={"name": "m" * size}).SerializeToString() for size in (1, 9, 40)),
    ],
)
def test_an_empty_module_has_no_entry_computation(data):
    with pytest.raises(InputError, match="no entry computation"):
        reading.from_hlo(data)


def test_a_module_that_is_cut_off_anywhere_is_refused():
    module = text.parse(MODULE)
    module.entry_computation_name = "main"
    bare = module.SerializeToString()[:-2]  # The entry's name serves in place of its id.
    for data in (NEW.encode(), bare, HloProto(hlo_module=module).SerializeToString()):
        for length in range(len(data)):
            with pytest.raises(InputError, match=r"cut off|no entry computation"):
                reading.from_hlo(data[:length])


def calls(depth):
    chain = (f"c{n} {{ x = f32[] call(), to_apply=c{n + 1} }}" for n in range(depth))
    last = f"c{depth} {{ x = f32[] constant(0) }}"
    return entry("x = f32[] call(), to_apply=c0", before="\n".join([*chain, last]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (entry("a = f32[] negate(b)", "b = f32[] negate(a)"), "cyclic: the instruction 'a'"),
        (entry("a = f32[] call(), to_apply=main"), "cyclic: the computation 'main'"),
        (calls(2).replace("to_apply=c2", "to_apply=c0"), "cyclic: the computation 'c0'"),
        (calls(2000), "nested calls; the limit is 100"),
        (entry(f"a = {'(' * 5000}{')' * 5000} tuple()"), "nested tuples; the limit is 32"),
        (entry(f"a = f32[] constant({'{' * 5000}{'}' * 5000})"), "nested brackets"),
        (entry("a = f32[] negate(b)"), "'a' uses 'b', which is not there"),
        (entry("a = f32[] call(), to_apply=f"), "'a' calls 'f', which is not there"),
        (entry("a = f32[] constant(0)", "a = f32[] constant(0)"), "Line 5 defines 'a' a second"),
        (entry("a = f32[x] parameter(0)"), "Line 4 has .* a shape"),
        (entry("a = f32[?] parameter(0)"), "unknown or negative size"),
        (entry("a = f32[2,2]{0,0} parameter(0)"), "no order of 2 dimensions"),
        (entry(f"a = f32[{2**62},4] parameter(0)"), r"2\*\*63 elements"),
        (entry("a = f32[] reduce-window(), window={size=2x2 pad=1_1}"), "for `window`"),
        (entry("a = f32[] dot(), lhs_contracting_dims={0}"), "operands do not fit"),
        (entry(), "no root instruction"),
        (MODULE + MODULE, "second module"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_is_wrong_with_a_module_is_named(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


def test_a_proto_that_is_cyclic_or_too_deep_is_refused():
    module = text.parse(MODULE)
    first, *_, last = module.computations[1].instructions
    first.operand_ids.append(last.id)
    with pytest.raises(InputError, match="cyclic"):
        reading.from_hlo(module.SerializeToString())
    del first.operand_ids[:]
    shape = first.shape
    for _ in range(50):
        shape.element_type = 13
        shape = shape.tuple_shapes.add()
    with pytest.raises(InputError, match="nested tuples"):
        reading.from_hlo(module.SerializeToString())


def test_an_oversized_module_is_refused(monkeypatch):
    forms = (
        MODULE.encode(),
        " ".join(MODULE.split()).encode(),
        text.parse(MODULE).SerializeToString(),
    )
    for limit in ("MAX_NODES", "MAX_EDGES", "MAX_MODULE_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 6)
            for data in forms:
                with pytest.raises(InputError, match="the limit is 6"):
                    reading.from_hlo(data)


def test_a_long_chain_listed_backward_is_put_in_order():
    lines = [f"x{n} = f32[] negate(x{n - 1})" for n in range(3000, 0, -1)]
    graph = read(entry(f"ROOT {lines[0]}", *lines[1:], "x0 = f32[] parameter(0)"))
    assert (graph.edges[:, 0] == graph.edges[:, 1] + 1).all()
    assert np.flatnonzero(graph.features[:, 0]).tolist() == [3000]


@settings(max_examples=150)
@given(st.integers(0, len(NEW)), st.integers(0, 8), st.text('{}[]()",=%\\/*-09x_: \n', max_size=4))
def test_edited_text_is_read_or_refused(at, removed, added):
    try:
        graph = read(NEW[:at] + added + NEW[at + removed :])
    except InputError:
        return
    assert np.isfinite(graph.features).all()
    assert (graph.edges[:, 0] > graph.edges[:, 1]).all()
    assert math.isfinite(sum(one.flops for one in graph.instructions))


@real
def test_real_modules():
    graphs = {path.name: next(reading.read(path)) for path in reading.files([DATA / "hlo"])}
    assert len(graphs) == 5
    assert (len(graphs["programl_a.hlo.pb"].starts), len(graphs["programl_a.hlo.pb"])) == (5, 71)
    assert "all-reduce" in {
        one.opcode for one in graphs["xprof_tpu_1_jit__psum.hlo.pb"].instructions
    }
    as_text, as_proto = graphs["xla-rs_fn_hlo.txt"], graphs["xla-rs_fn_hlo.pb"]
    by_name = [
        {
            one.name: row.tolist()
            for one, row in zip(graph.instructions, graph.features, strict=True)
        }
        for graph in (as_text, as_proto)
    ]
    assert by_name[0] == by_name[1]
