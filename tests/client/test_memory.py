"""`best --predict`, `recheck` and weights, as a user runs them."""

import pytest

import tilewright as tw
from support import kernel, query
from tilewright._io.shapes import weighted_shapes

QUICK = ("--no-ray", "--strategy", "exhaustive")


def test_a_prediction_meets_the_new_shapes_constraints(cluster):
    cluster.tune(kernel("tiled:fixed"), "m=8/16/32")
    at = {"predict": True, "server": cluster.address}
    small, tuned, near = tw.best("fixed", "m=5/16/20", **at)
    assert (small.source, small.config, small.median_ns) == ("predicted", {"tile": 4}, None)
    assert (tuned.source, tuned.confirmed) == ("measured", True)
    assert (near.source, near.config, near.confirmed) == ("predicted", {"tile": 16}, False)
    assert tw.best("fixed", "m=20", server=cluster.address) == []
    with pytest.warns(UserWarning, match="far from every shape.*the nearest is m=32"):
        assert tw.best("fixed", "m=2048", **at)[0].config
    with pytest.warns(UserWarning, match="no config meets"):
        assert tw.best("fixed", "m=0", **at)[0].config is None
    with pytest.raises(tw.InputError, match="shape key 'm'"):
        tw.best("fixed", "n=4", **at)


def test_a_space_that_depends_on_the_shape_is_predicted_from_the_users_own_file(cluster):
    cluster.tune(kernel("tiled:varying"), "m=4/16")
    [answer] = tw.best(kernel("tiled:varying"), "m=3", predict=True, db=cluster.db)
    assert answer.config == {"tile": 2}
    with pytest.raises(tw.InputError, match=r"file\.py:function"):
        tw.best("varying", "m=3", predict=True, db=cluster.db)


def test_smm_is_predicted_for_a_shape_with_another_space(cli, store):
    cli(
        "tune", "smm", "--shape", "m=4/8,n=8,k=8", "--trials", 3, "--no-ray", "--strategy", "random"
    )
    [answer] = cli.json("best", "smm", "--shape", "7x9x5", "--predict")
    assert answer["source"] == "predicted" and answer["config"]["tile_m"] <= 7
    assert "far from" in cli("best", "smm", "--shape", "64x64x64", "--predict").stderr
    assert (
        "no results for 'other'"
        in cli("best", "other", "--shape", "m=1", "--predict", status=1).stderr
    )


def test_recheck_finds_a_broken_winner_by_its_stored_name(cli, store):
    assert str(store) in cli("recheck", "fixed", status=1).stderr
    cli("tune", kernel("tiled:fixed"), "--shape", "m=2/4", *QUICK)
    searched = cli.results()
    assert [a["verdict"] for a in cli.json("recheck", kernel("tiled:fixed"))] == ["good", "good"]
    assert "not been tuned for m=3" in cli("recheck", "fixed", "--shape", "m=3", status=1).stderr

    env = {"CFLAGS": "-O1", "TILED_BREAK": "4"}
    good, broken = cli.json("recheck", "fixed", env=env, status=1)
    assert (good["verdict"], broken["verdict"]) == ("good", "broken")
    assert "-O1" in broken["toolchain"] and cli.results() == searched
    assert cli.json("best", "fixed", "--shape", "m=4")[0]["config"] == {"tile": 2}

    assert "broken" in cli("recheck", "fixed", "--retune", "--no-ray", env=env, status=1).stdout
    assert {row["shape"] for row in cli.results()[len(searched) :]} == {'{"m": 4}'}
    cli("recheck", "fixed", env=env)


def test_weights_come_from_a_column_and_are_no_part_of_the_shape(cli, tmp_path):
    (tmp_path / "hot.csv").write_text("m;Weight\n4;2,5\n8;10\n4;1\n")
    assert weighted_shapes(tmp_path / "hot.csv") == (({"m": 4}, {"m": 8}), (3.5, 10))
    args = ("--shapes", "hot.csv", "--total-trials", 5)
    answers = cli.json("tune", kernel("tiled:fixed"), *args, *QUICK)
    assert [(a["shape"], a["trials"]) for a in answers] == [({"m": 4}, 1), ({"m": 8}, 4)]
    assert [row["weight"] for row in query(cli.db, "SELECT weight FROM tasks")] == [3.5, 10]
    with pytest.raises(tw.InputError, match="how often"):
        weighted_shapes("m=4,weight=-1")


def test_jobs_show_says_how_the_ranking_held(cli):
    cli("tune", kernel("sleepy"), "--shape", "n=40", "--no-ray", "--workers", 1)
    assert cli.json("jobs", "show", 1)["audit"] is not None
    assert "pruned config" in cli("jobs", "show", 1).stdout
