"""Graphs' runs in the store and in replay."""

import gzip
import json
import zipfile

import numpy as np
import pytest

import tilewright as tw
from support.graph_files import MODULE, layout_file, save, tile_file, tuned, tuning_file
from support.readers import DATA, brief, real, rows_of
from tilewright._workflows import recordings
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row
from tilewright_core.space import MAX_PARAMETERS
from tilewright_model.graph import reading
from tilewright_model.graph.recorded import recorded
from tilewright_model.replay import rounds
from tilewright_proto import import_stream


def test_a_tree_becomes_two_kernels_with_a_shape_for_each_graph(cli, tmp_path):
    tree = tmp_path / "data"
    tile_file(tree / "tile/xla/train/a.npz", [1, 2, 4], [100, 120, 80], [100, 200, 100])
    tile_file(tree / "tile/xla/test/hidden.npz", [1, 2], [0, 0])
    layout_file(tree / "layout/xla/random/train/net.npz", [[0, 1], [1, 1], [0, 1]], [5, 9, 7])
    save(tree / "other.npz", {"weights": np.ones(3)})
    tuning_file(tree / "kernels.pb")
    (tree / "profile.xplane.pb").write_bytes(b"\n\x02\x08\x01")
    done = cli.json("import", tree, "--device", "TPU v3")
    assert (done["kernels"], done["rows"]) == (["tpugraphs_layout", "tpugraphs_tile"], 40)
    assert done["skipped"] == {
        "graphs whose times are withheld": 1,
        "files that are off TpuGraphs' schema": 1,
        "files in no known format": 1,
    }
    (tile,) = tw.best("tpugraphs_tile", [{"graph": "a"}], db=cli.db)
    assert (tile.config, tile.median_ns) == ({"output_bounds_0": 2, "output_bounds_1": 8}, 60)
    (layout,) = tw.best("tpugraphs_layout", db=cli.db)
    assert (layout.config, layout.median_ns) == ({"node_1": "10", "node_2": "01"}, 6)
    assert len(cli.results("status = 'crash'")) == 1


def test_graphs_are_found_by_content_and_inside_archives(tmp_path):
    plain = tile_file(tmp_path / "a.npz", [1, 2], [5, 7])
    kernels = tuning_file(tmp_path / "kernels.data")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(plain, "npz/a.npz")
    (tmp_path / "kernels.pb.gz").write_bytes(gzip.compress(kernels.read_bytes()))
    expected = rows_of(plain)[0]
    assert rows_of(tmp_path / "all.zip")[0] == rows_of(plain.rename(tmp_path / "a"))[0] == expected
    assert rows_of(tmp_path / "kernels.pb.gz")[0] == rows_of(kernels)[0] != []


def test_what_cannot_be_imported_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cut\.npz cannot be read.*damaged or cut off"):
        path = tile_file(tmp_path / "cut/cut.npz", [1], [5])
        path.write_bytes(path.read_bytes()[:-30])
        rows_of(path.parent)
    with pytest.raises(InputError, match="no `node_feat`"):
        rows_of(save(tmp_path / "other.npz", {"weights": np.ones(3)}))
    for nodes in (1, 2):
        layout_file(tmp_path / f"twins/{nodes}/net.npz", [[0] * nodes], [5])
    with pytest.raises(InputError, match="different graphs named net"):
        rows_of(tmp_path / "twins")


@pytest.mark.parametrize("nodes", [MAX_PARAMETERS, 1000, 13_000])
def test_a_layout_of_any_width_fits_the_store_and_replay(tmp_path, nodes):
    flips = np.zeros((3, nodes))
    flips[1, 0] = flips[2, -1] = 1
    path = layout_file(tmp_path / "wide.npz", flips, [7, 5, 9])
    assert len({row.config for row in rows_of(path)[0]}) == 3
    found = recorded(reading.read_one(path))
    times = {found.line(seen.config): seen.time_ns for seen in found.recording.results.values()}
    assert times == {0: 7, 1: 5, 2: 9}


def test_long_configs_travel_in_small_messages():
    row = Row(Origin("k", "d", "t"), "{}", json.dumps({"a": "x" * 200_000}), 1.0)
    batches = list(import_stream.send([[row] * 20]))
    assert sum(len(batch.rows) for batch in batches) == 20
    assert max(batch.ByteSize() for batch in batches) < 2**20


def test_tiles_that_differ_only_past_six_dimensions_stay_apart(tmp_path):
    module = tuned("k", [([1] * 6 + [last], 10 * last) for last in (2, 4)])
    (tmp_path / "k.pb").write_bytes(module.SerializeToString())
    rows = brief(rows_of(tmp_path / "k.pb")[0])
    assert [(config["output_bounds_product"], time) for _, config, time in rows] == [
        (2, 20),
        (4, 40),
    ]


def test_replay_takes_a_named_graph(cli, tmp_path):
    path = tuning_file(tmp_path / "kernels.pb")
    assert "copy_0000000000000def (30 runs)" in cli("replay", path, status=2).stderr
    (run,) = cli.json("replay", path, "--graph", "dot", "--seeds", 1, "--history", path)["runs"]
    assert sorted(config["output_bounds_0"] for config in run["configs"]) == [1, 2, 4]
    assert run["score"] == 1


def test_the_order_of_a_file_tells_the_search_nothing(tmp_path):
    tried = []
    for sizes in (range(1, 30), range(29, 0, -1)):
        path = tile_file(tmp_path / "k.npz", sizes, [100 + size for size in sizes], [1] * 29)
        (first,) = rounds(recorded(reading.read_one(path)).recording, 8, seed=0)
        tried.append(first.tried)
    assert tried[0] == tried[1]


def test_a_history_leaves_out_the_graph_that_is_replayed(tmp_path):
    path = tuning_file(tmp_path / "kernels.pb")
    (source,) = recordings.history(path, recordings.space(path, "dot", print)[0])
    assert source.shape == {"graph": "copy_0000000000000def"}


def test_a_graph_with_no_labels_cannot_be_replayed(tmp_path):
    (tmp_path / "m.txt").write_text(MODULE)
    with pytest.raises(InputError, match="it has no configs"):
        recordings.space(tmp_path / "m.txt", "", print)
    with pytest.raises(InputError, match="times are withheld"):
        recordings.space(tile_file(tmp_path / "k.npz", [1, 2], [0, 0]), "", print)
    with pytest.raises(InputError, match="no graph named 'j'"):
        recordings.space(tmp_path / "k.npz", "j", print)


@real
def test_every_real_run_is_a_row():
    rows, found = rows_of(DATA / "tpugraphs")
    assert len(rows) == (1159 + 20 + 2 + 9) + (752 + 2) + (112 + 10)
    assert found.skipped["graphs whose times are withheld"] == 5
