"""A model that an earlier release wrote must keep its scores. Never write these files again."""

import json
from pathlib import Path

import pytest

from support.ranked_graphs import layout_file, tile_file
from tilewright_model.graph import reading
from tilewright_model.graph.ranking import baseline
from tilewright_model.graph.ranking.ranker import Ranker

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("seed", [0, 1], ids=["trained on", "new"])
@pytest.mark.parametrize("kind", ["tile", "layout"])
def test_a_saved_model_gives_the_scores_that_it_gave(tmp_path, kind, seed):
    write = tile_file if kind == "tile" else layout_file
    [graph] = reading.read(write(tmp_path / "g.npz", seed, count=8))
    ranker = Ranker.load(SAVED / "ranking-1.model", kind)
    expected = json.loads((SAVED / "ranking-1.json").read_text())[f"{kind} {seed}"]
    assert ranker.seen.has(graph) == expected["seen"]
    if (kind, seed) == ("layout", 0):
        # These scores were saved with a term among ties, which is no longer added.
        scores, times = ranker.scores(graph), graph.configs.times_ns
        clear = times[:, None] > 1.01 * times
        assert clear.any() and (scores[:, None] > scores)[clear].all()
    else:
        assert ranker.scores(graph) == pytest.approx(expected["network"], abs=2e-3)
    assert baseline.scores(ranker.part, graph) == pytest.approx(expected["trees"], abs=1e-4)
