"""TpuGraphs' npz files, its folders and its protos."""

import io
import subprocess
import sys
import tracemalloc
import zipfile

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.graph_files import MODULE, layout_file, save, tile_file, tuned, tuning_file
from support.readers import DATA, real
from tilewright import graph as public
from tilewright_core.errors import InputError
from tilewright_model.graph import names, reading
from tilewright_model.graph.reading import features, limits
from tilewright_proto import tuning_pb2

REAL = DATA / "tpugraphs"


def only(path, **options):
    (graph,) = reading.read(path, **options)
    return graph


def test_names_lie_where_the_data_set_documents_them():
    opcodes = {"abs": 1, "dot": 34, "parameter": 63, "trace": 97, "while": 102, "tan": 120}
    assert {name: names.OPCODES.index(name) for name in opcodes} == opcodes
    columns = {"shape_element_type_is_f32": 13, "parameter_number": 30, "window_stride_0": 45}
    columns |= {"feature_group_count": 107, "slice_dims_limit_0": 117, "is_stable": 133}
    assert {name: names.NODE_COLUMNS[name] for name in columns} == columns
    assert len(names.NODE_COLUMNS) == 140
    assert names.TILE_FEATURE_NAMES[15] == "output_bounds_product"


def test_tile_times_are_normalized_and_repeats_merged(tmp_path):
    times, normalizers = [100, 120, 80, 180, 0], [100, 200, 100, 200, 100]
    graph = only(tile_file(tmp_path / "k.npz", [1, 2, 4, 2, 8], times, normalizers))
    configs = graph.configs
    assert configs.rows.tolist() == [0, 1, 2, 1, 3]
    np.testing.assert_allclose(configs.times_ns, np.array([1, 0.75, 0.8, np.nan]) * 150)
    assert configs.runs.tolist() == [1, 2, 1, 0]
    np.testing.assert_allclose(configs.spread_ns, [0, 45, 0, 0])
    assert (configs.default, graph.time_ns) == (0, 150)


def test_withheld_times_are_no_labels(tmp_path):
    for path in (
        tile_file(tmp_path / "tile.npz", [1, 2], [0, 0]),
        layout_file(tmp_path / "layout.npz", [[0], [1]], [0, 0]),
    ):
        graph = only(path)
        assert (len(graph.configs.features), len(graph.configs.timed)) == (2, 0)
        assert graph.time_ns is None


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=30), st.data()
)
def test_any_sample_merges_to_the_medians_of_its_runs(tmp_path_factory, runs, data):
    flips, times = [[code & 1, code >> 1] for code, _ in runs], np.array([t for _, t in runs])
    path = layout_file(tmp_path_factory.mktemp("runs") / "g.npz", flips, times)
    most = data.draw(st.integers(1, 40))
    configs = only(path, max_configs=most, seed=most).configs
    assert (configs.rows >= 0).sum() == min(most, len(runs))
    assert len(np.unique(configs.features, axis=0)) == len(configs.features)
    for line, config in enumerate(configs.features):
        own = configs.rows == line
        assert (np.array(flips)[own] == config[:, 1]).all()
        timed = times[own & (times > 0)]
        np.testing.assert_equal(configs.times_ns[line], np.median(timed) if len(timed) else np.nan)


def test_a_sample_never_holds_the_whole_file(tmp_path):
    flips = np.random.default_rng(0).integers(2, size=(4000, 200))
    path = layout_file(tmp_path / "wide.npz", flips, np.arange(4000) + 1)
    tracemalloc.start()
    configs = only(path, max_configs=50).configs
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < flips.size * 18 * 4 / 2
    assert (configs.features[..., 1] == flips[configs.times_ns.astype(int) - 1]).all()
    assert (only(path, max_configs=50, seed=1).configs.rows != configs.rows).any()


def test_calls_and_computations_are_recovered_from_an_npz_file(tmp_path):
    hlo = reading.from_hlo(MODULE.encode())
    arrays = {"node_feat": hlo.features, "node_opcode": hlo.opcodes}
    edges = np.concatenate([hlo.edges, hlo.calls])
    graph = only(tile_file(tmp_path / "k.npz", [1], [5], edge_index=edges, **arrays))
    assert (graph.calls.tolist(), graph.starts.tolist()) == ([[7, 2]], [0, 3])
    assert (graph.edges == hlo.edges).all()


def test_the_tree_gives_collections_splits_and_groups(tmp_path):
    tile_file(tmp_path / "npz/tile/xla/valid/bert.2x2_-342c949e14733d96.npz", [1], [5])
    layout_file(tmp_path / "npz/layout/nlp/random/train/bert.npz", [[0]], [5])
    (tmp_path / "notes.txt").write_text("Not HLO.")
    (tmp_path / "module.txt").write_text(MODULE)
    (tmp_path / "npz/again").symlink_to(tmp_path)
    assert [(one.collection, one.split, one.group) for one in public.read(tmp_path)] == [
        ("", "", ""),
        ("layout:nlp:random", "train", "bert"),
        ("tile:xla", "valid", "bert.2x2"),
    ]
    assert len(reading.files([tmp_path, tmp_path / "module.txt"])) == 3
    with pytest.raises(InputError, match="does not exist"):
        reading.files([tmp_path / "absent"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node_feat": np.zeros((3, 70))}, r"\(3, 70\), where TpuGraphs has \(nodes, 140\)"),
        ({"node_feat": np.full((3, 140), 1e300)}, "not finite"),
        ({"node_config_feat": np.zeros((1, 2, 10))}, r"\(configs, 2, 18\)"),
        ({"node_config_feat": np.full((1, 2, 18), 0.5)}, "neither a dimension nor -1"),
        ({"node_config_feat": np.full((1, 2, 18), np.nan)}, "neither a dimension nor -1"),
        ({"node_config_ids": [1, 1]}, "node twice"),
        ({"edge_index": [[3, 0]]}, "not one of 0 to 2"),
        ({"config_runtime": [1, 2]}, "`config_runtime` has the shape"),
        ({"config_runtime": [-1]}, "negative"),
        ({"config_runtime": None}, "no `config_runtime`"),
        ({"config_runtime": np.array([print], object)}, "pickled objects"),
    ],
)
def test_wrong_arrays_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"bad.npz cannot be read.*{message}"):
        only(layout_file(tmp_path / "bad.npz", [[0, 1]], [5], **changes))


def test_sizes_are_refused_before_anything_is_unpacked(tmp_path, monkeypatch):
    path = save(tmp_path / "lying.npz", {})
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 140)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("node_feat.npy", header.getvalue())
    with pytest.raises(InputError, match="size does not fit its shape"):
        only(path)
    path = layout_file(tmp_path / "large.npz", np.zeros((10, 4)), np.ones(10))
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 500)
    with pytest.raises(InputError, match="Read a sample"):
        only(path)
    assert only(path, max_configs=5).configs.runs.tolist() == [5]
    monkeypatch.setattr(limits, "MAX_NODES", 4)
    with pytest.raises(InputError, match="5 nodes; the limit is 4"):
        only(path, max_configs=5)


@pytest.mark.parametrize("name", ["g.npz", "g.pb"])
def test_damage_anywhere_is_at_worst_an_input_error(tmp_path, name):
    path = tmp_path / name
    data = (tuning_file(path) if name == "g.pb" else layout_file(path, [[0]], [5])).read_bytes()
    rng, refused = np.random.default_rng(0), 0
    for at in rng.integers(len(data), size=150):
        for damaged in (data[:at], data[:at] + rng.bytes(1) + data[at + 1 :]):
            path.write_bytes(damaged)
            try:
                list(reading.read(path))
            except InputError:
                refused += 1
    assert refused > 150


def test_tuning_data_has_a_graph_for_each_kernel(tmp_path):
    dot, copy = reading.read(tuning_file(tmp_path / "any.name"))
    assert (dot.name, copy.name) == ("dot_0000000000000abc", "copy_0000000000000def")
    assert dot.configs.features[0, 8:16].tolist() == [4, 2, 0, 0, 0, 0, 6, 8]
    assert not dot.configs.features[:, :8].any()
    np.testing.assert_equal(dot.configs.times_ns, [20, 20, np.nan])
    assert (list(dot.configs.failures), dot.configs.default, dot.time_ns) == ([2], 1, 20)
    assert dot.instructions[-1].name == "rows"
    assert [one.time_ns for one in reading.read(tmp_path / "any.name", max_configs=1)] == [20, 107]


def test_kernels_of_one_name_are_told_apart(tmp_path):
    twins = tuning_pb2.TuningData(modules=[tuned("k", [([1], 5)])] * 2)
    (tmp_path / "twins.pb").write_bytes(twins.SerializeToString())
    assert [graph.name for graph in reading.read(tmp_path / "twins.pb")] == ["k", "k~2"]


def test_layouts_of_a_module_follow_their_nodes_when_it_is_reordered(tmp_path):
    module = tuned("net", [])
    module.module.computations.reverse()
    module.config_index_to_node.append(2)
    run = module.runs.add(is_default=True, profile={"compute_time_ns": 70})
    run.module_config.layout_config.nodes.add(tensors=[{"dims": [0, 1]}, {}, {"dims": [1, 0]}])
    (tmp_path / "net.pb").write_bytes(module.SerializeToString())
    graph = only(tmp_path / "net.pb")
    assert [graph.instructions[node].name for node in graph.configs.nodes] == ["product"]
    assert graph.configs.features[0, 0].tolist() == [0, 1, *[-1] * 10, 1, 0, *[-1] * 4]
    assert graph.time_ns == 70


def test_networkx_edges_run_as_values_flow():
    network = reading.from_hlo(MODULE.encode()).to_networkx()
    named = nx.relabel_nodes(network, dict(network.nodes(data="name")))
    into = {source: kind for source, _, kind in named.in_edges("rows", data="kind")}
    assert into == {"product": "data", "zero": "data", "sum": "call"}
    product = named.nodes["product"]
    assert (product["opcode"], product["computation"], product["flops"]) == ("dot", 1, 128)


@pytest.mark.system
def test_reading_needs_neither_torch_nor_jax(tmp_path):
    (tmp_path / "m.hlo").write_text(MODULE)
    script = (
        "import sys; sys.modules.update(torch=None, jax=None, jaxlib=None)\n"
        "from tilewright import graph\n"
        "print(len(next(graph.read(sys.argv[1])).to_networkx()))\n"
        "graph.from_jax(abs, 1.0)"
    )
    command = [sys.executable, "-c", script, tmp_path / "m.hlo"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "8\n"
    assert "InputError: Reading a JAX function needs JAX" in done.stderr


@real
def test_real_files_have_the_published_counts():
    configs = only(REAL / "npz/layout/xla/default/train/unet3d.npz").configs
    assert (len(configs.rows), len(configs.timed)) == (1159, 681)
    kernels = [graph.configs for graph in reading.read(REAL / "pb/op_tuning_data.pb")]
    assert len(kernels) == 15
    assert sum(one.runs.sum() for one in kernels) == 752
    assert sum(len(one.failed_runs) for one in kernels) == 2
    graph = only(REAL / "pb/module_tuning_data_layout.pb")
    assert (len(graph), graph.configs.runs.sum(), len(graph.configs.failed_runs)) == (3163, 112, 10)
    assert {graph.instructions[n].opcode for n in graph.configs.nodes} == {"convolution", "reshape"}
    with pytest.raises(InputError, match=r"\(372, 70\)"):
        only(REAL / "off_schema_alexnet.npz")


@real
def test_features_from_real_hlo_use_the_columns_that_real_npz_files_use():
    """No program is at hand in both forms, so two programs are compared opcode by opcode."""
    ours = only(REAL / "pb/module_tuning_data_layout.pb", max_configs=1)
    theirs = list(reading.read(REAL / "npz", max_configs=1))
    assert all(len(one.starts) == one.features[:, 0].sum() for one in theirs)
    opcodes = np.concatenate([one.opcodes for one in theirs])
    values = np.concatenate([one.features for one in theirs])
    # Whether a sum or a count is set does not depend on the rank, as the single sizes do.
    telling = [
        column
        for column, name in enumerate(names.NODE_FEATURE_NAMES)
        if name.endswith(("_sum", "_count")) and not name.startswith("shape")
    ]
    for opcode in ("convolution", "reduce-window", "slice", "reduce", "add", "parameter"):
        number = names.OPCODE_NUMBERS[opcode]
        used = ours.features[ours.opcodes == number][:, telling].any(axis=0)
        assert (used == values[opcodes == number][:, telling].any(axis=0)).all(), opcode
    assert (
        values[opcodes == names.OPCODE_NUMBERS["add"]][:, 30:134] == features.blank(1)[:, 30:134]
    ).all()
