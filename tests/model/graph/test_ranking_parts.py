"""The model file, the metrics, the loss and the network's inputs."""

import io
import itertools
import json
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor

from support.ranked_graphs import layout_file, tile_file
from tilewright_core.errors import InputError
from tilewright_model.graph import model_file, reading
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.ranking import (
    baseline,
    layout_inputs,
    metrics,
    noise,
    seen,
    training,
)

PARTS = {"tile": Part({"width": 3}, {"w": np.arange(6.0).reshape(2, 3).T, "n": np.array(7)})}


def repacked(name, data, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(model_file.to_bytes(PARTS))) as old,
        zipfile.ZipFile(buffer, "w", compression) as new,
    ):
        for entry in old.namelist():
            new.writestr(entry, data if entry == name else old.read(entry))
    return buffer.getvalue()


def test_a_model_reads_back_from_a_path_and_from_bytes(tmp_path):
    model_file.write(tmp_path / "m", PARTS)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    for source in (tmp_path / "m", model_file.to_bytes(PARTS)):
        part = model_file.read(source).part("tile")
        assert part.settings == {"width": 3}
        np.testing.assert_equal(dict(part.arrays), dict(PARTS["tile"].arrays))
    with pytest.raises(InputError, match="no layout part, only: tile"):
        model_file.read(tmp_path / "m").part("layout")


def test_a_private_model_stays_private_when_it_is_trained_again(tmp_path):
    (tmp_path / "m").touch(0o600)
    model_file.write(tmp_path / "m", PARTS)
    assert model_file.is_model(tmp_path / "m") and (tmp_path / "m").stat().st_mode & 0o777 == 0o600


def test_a_changed_or_cut_file_is_refused_or_reads_the_same():
    whole = model_file.to_bytes(PARTS)
    for place in range(len(whole)):
        with pytest.raises(InputError):
            model_file.read(whole[:place])
        for bits in (1, 0x80):
            try:
                model = model_file.read(
                    whole[:place] + bytes([whole[place] ^ bits]) + whole[place + 1 :]
                )
            except InputError:
                continue
            np.testing.assert_equal(dict(model.part("tile").arrays), dict(PARTS["tile"].arrays))


def test_newer_foreign_pickled_packed_and_oversized_files_are_refused(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with (tmp_path / "big").open("wb") as file:
        file.truncate(model_file.MAX_BYTES + 1)
    newer = json.dumps({"format": model_file.FORMAT, "version": model_file.VERSION + 1})
    for source, why in [
        (repacked("model.json", newer), "Upgrade Tilewright"),
        (tile_file(tmp_path / "t.npz", 0), "not a graph model"),
        (repacked("tile/w.npy", pickled.getvalue()), "other than rows of numbers"),
        (repacked("", b"", zipfile.ZIP_DEFLATED), "compression"),
        (tmp_path / "big", "larger than the limit"),
    ]:
        with pytest.raises(InputError, match=why):
            model_file.read(source)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 2)), min_size=1, max_size=5), st.data())
def test_slowdown_is_the_mean_over_all_ways_to_break_ties(pairs, data):
    times, scores = np.array(pairs, float).T
    top = data.draw(st.integers(1, 6))
    found = [
        times[np.lexsort((breaker, scores))[:top]].min() / times.min() - 1
        for breaker in itertools.permutations(range(len(times)))
    ]
    assert metrics.slowdown(times, scores, top) == pytest.approx(np.mean(found), abs=1e-12)


def test_clear_tau_leaves_out_the_pairs_that_tie():
    times, scores = np.array([100, 100.1, 200, 300]), np.array([1.0, 0, 3, 2])
    assert metrics.tau(times, scores) == pytest.approx((4 - 2) / 6)
    assert metrics.clear_tau(times, scores, 0.01) == pytest.approx((4 - 1) / 5)
    assert metrics.clear_tau(times, scores, 5) is None


def test_the_loss_asks_for_equal_scores_within_noise_and_for_order_beyond_it():
    def loss(lead, gap):
        scores, times = torch.tensor([0.0, lead]), torch.tensor([0.0, gap])
        return noise.pair_loss(scores, times, torch.full((2,), 1e-3**2)).item()

    assert loss(0, 1e-5) < loss(1, 1e-5) and loss(0, 1e-5) < loss(-1, 1e-5)
    assert loss(5, 0.1) < loss(1, 0.1) < loss(0, 0.1) < loss(-1, 0.1)


def test_noise_is_measured_from_repeats(tmp_path):
    [graph] = reading.read(layout_file(tmp_path / "g.npz", 0, count=1000))
    # Uniform noise of 20 ns on 1.15 ms.
    assert noise.deviation(graph.configs) == pytest.approx(20 / 12**0.5 / 1.15e6, rel=0.2)
    assert 15e-6 < noise.repeats_differ_by(graph.configs) < 20e-6


def test_a_scene_keeps_the_sites_surroundings_and_links_sites_through_other_nodes(tmp_path):
    [graph] = reading.read(layout_file(tmp_path / "g.npz", 0, dots=3, tail=500))
    subgraph = layout_inputs.subgraph(graph)
    assert (len(graph), len(subgraph.opcodes)) == (507, 8)
    assert subgraph.links.tolist() == [[1, 0], [2, 1]]


def test_a_config_is_held_out_whatever_else_the_file_has(tmp_path):
    [graph] = reading.read(layout_file(tmp_path / "g.npz", 0, count=600, dots=6))
    held = seen.held_out(seen.config_keys(graph), 0.3, 1)
    some = seen.only(graph, np.arange(0, len(held), 3))
    assert (seen.held_out(seen.config_keys(some), 0.3, 1) == held[::3]).all()
    assert held.mean() == pytest.approx(0.3, abs=0.05)


def test_the_stored_trees_predict_as_scikit_learn_does(tmp_path):
    [graph] = reading.read(tile_file(tmp_path / "g.npz", 0, count=300))
    [example] = training.gather([graph], tmp_path, training.Settings())
    table, times = graph.configs.features, graph.configs.times_ns
    below = (times[:, None] > times).sum(1) + (times[:, None] >= times).sum(1)
    peer = HistGradientBoostingRegressor(min_samples_leaf=min(20, len(table) // 10))
    expected = peer.fit(table, below / (2 * len(times))).predict(table)
    found = baseline.scores(Part({}, baseline.fit([example], 0)), graph)
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=1e-9)
