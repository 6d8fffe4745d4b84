"""A tile model keeps the compiler's default unless leaving it has been shown to pay."""

import numpy as np
import pytest

from support.ranked_graphs import tile_file
from tilewright_core.errors import InputError
from tilewright_model import priors
from tilewright_model.graph import model_file, reading, steering
from tilewright_model.graph.ranking import evaluation, training
from tilewright_model.graph.ranking.margin import Challenge, Margin
from tilewright_model.graph.ranking.ranker import Ranker
from tilewright_model.graph.recorded import recorded
from tilewright_model.search import candidates


def kernel(folder, seed, default):
    return reading.read_one(tile_file(folder / f"{seed}.npz", seed, 20, default=default))


def trained(folder, count, default):
    graphs = [kernel(folder, seed, default) for seed in range(count)]
    settings = training.Settings(steps=30)
    parts = training.train(training.gather(graphs, folder, settings), folder, settings)
    return Ranker.load(model_file.to_bytes(parts), "tile")


def test_a_default_that_keeps_losing_is_left(tmp_path):
    ranker = trained(tmp_path, 10, default=-1)
    assert ranker.margin.lead is not None
    scored = [evaluation.score(kernel(tmp_path, seed, -1), ranker) for seed in range(20, 25)]
    [summary] = evaluation.summarise(scored)
    assert summary.methods["model"].top_1 < summary.methods["default"].top_1 / 2


def test_without_evidence_the_default_is_first_and_the_rest_keep_their_order(tmp_path):
    ranker, new = trained(tmp_path, 2, default=-1), kernel(tmp_path, 20, -1)
    assert ranker.order(kernel(tmp_path, 0, -1))[0] != 0  # There it was seen to be slow.
    default, alone = new.configs.default, np.argsort(ranker.embed(new)[0]).tolist()
    assert alone[0] != default
    assert np.argsort(ranker.scores(new)).tolist() == [default, *(i for i in alone if i != default)]

    space = recorded(new)
    prior = priors.load(steering.recorded_prior(ranker, space), space.recording.space)
    told = prior.score(candidates.stack(space.recording.space, list(space.lines)))
    assert list(space.lines.values())[told[:, 0].argmin()] == default

    for margin in ("far", -1):
        damaged = model_file.Part({**ranker.part.settings, "margin": margin}, ranker.part.arrays)
        with pytest.raises(InputError, match="when to keep the default"):
            Ranker.load(model_file.to_bytes({"tile": damaged}), "tile")


def test_the_margin_is_where_leads_begin_to_pay():
    leads = np.linspace(0.1, 10, 100)
    noise = np.random.default_rng(0).normal(0, 0.02, 100)

    def margin(gains, graphs=range(100)):
        return Margin.fit(list(map(Challenge, graphs, leads, gains)), []).lead

    assert margin(noise + np.where(leads > 6, 0.05, -0.05)) == pytest.approx(6, abs=0.3)
    assert margin(noise) is None
    assert margin(noise + 0.05, graphs=[1] * 100) is None
