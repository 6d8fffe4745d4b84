"""`best --predict`, `recheck` and weights, as a user runs them."""

import json

import pytest

import tilewright as tw
from support import kernel, query
from tilewright._io.shapes import weighted_shapes

ALONE = ("--no-ray", "--workers", 1)
QUICK = (*ALONE, "--strategy", "exhaustive")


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


@pytest.mark.system
def test_smm_is_predicted_for_a_shape_with_another_space(inline, store):
    inline("tune", "smm", "--shape", "m=4/8,n=8,k=8", "--trials", 3, *ALONE, "--strategy", "random")
    [answer] = inline.json("best", "smm", "--shape", "7x9x5", "--predict")
    assert answer["source"] == "predicted" and answer["config"]["tile_m"] <= 7
    assert "far from" in inline("best", "smm", "--shape", "64x64x64", "--predict").stderr
    assert (
        "no results for 'other'"
        in inline("best", "other", "--shape", "m=1", "--predict", status=1).stderr
    )


@pytest.mark.system
def test_recheck_finds_a_broken_winner_by_its_stored_name(inline, store):
    assert str(store) in inline("recheck", "fixed", status=1).stderr
    inline("tune", kernel("tiled:fixed"), "--shape", "m=0/2/4", *QUICK, status=1)  # One is empty.
    searched = inline.results()
    done = inline.finish(inline.start("recheck", kernel("tiled:fixed"), "--json"))
    assert [a["verdict"] for a in json.loads(done.stdout)] == ["good", "good"]
    assert "m=0: It has never had a winner" in done.stderr and "db forget" in done.stderr
    assert "not been tuned for m=3" in inline("recheck", "fixed", "--shape", "m=3", status=1).stderr

    env = {"CFLAGS": "-O1", "TILED_BREAK": "4"}
    done = inline("recheck", "fixed", "--json", *ALONE, env=env, status=1)
    assert ": 3 shapes, 1 config failed, in " in done.stderr
    good, broken = json.loads(done.stdout)
    assert (good["verdict"], broken["verdict"]) == ("good", "broken")
    assert "-O1" in broken["toolchain"] and inline.results() == searched
    assert inline.json("best", "fixed", "--shape", "m=4")[0]["config"] == {"tile": 2}

    assert "broken" in inline("recheck", "fixed", "--retune", *ALONE, env=env, status=1).stdout
    assert {row["shape"] for row in inline.results()[len(searched) :]} == {'{"m": 4}'}
    inline("recheck", "fixed", *ALONE, env=env)


@pytest.mark.system
def test_recheck_from_python_gives_answers_with_verdicts(tmp_path, monkeypatch):
    here = {"db": tmp_path / "a.db", "ray": False, "workers": 1}
    with pytest.raises(tw.TilewrightError, match="no database"):
        tw.recheck("fixed", **here)
    with pytest.raises(tw.InputError, match="needs --retune"):
        tw.recheck("fixed", trials=3, **here)
    [tuned] = tw.tune(kernel("tiled:fixed"), "m=4", strategy="exhaustive", **here)
    monkeypatch.setenv("TILED_BREAK", str(tuned.config["tile"]))
    with pytest.warns(UserWarning) as warned:
        [answer] = tw.recheck("fixed", "m=3/4", **here)
    said = " ".join(str(warning.message) for warning in warned)
    assert "not been tuned for m=3" in said and "The winner now fails" in said
    [stands] = tw.best("fixed", db=here["db"])
    assert isinstance(answer, tw.Answer) and answer.config != tuned.config
    assert answer.to_dict() == stands.to_dict() | {"verdict": "broken"}


@pytest.mark.system
def test_weights_come_from_a_column_and_are_no_part_of_the_shape(inline, tmp_path):
    (tmp_path / "hot.csv").write_text("m;Weight\n4;2,5\n8;10\n4;1\n")
    assert weighted_shapes(tmp_path / "hot.csv") == (({"m": 4}, {"m": 8}), (3.5, 10))
    args = ("--shapes", "hot.csv", "--total-trials", 5)
    answers = inline.json("tune", kernel("tiled:fixed"), *args, *QUICK)
    assert [(a["shape"], a["trials"]) for a in answers] == [({"m": 4}, 1), ({"m": 8}, 4)]
    assert [row["weight"] for row in query(inline.db, "SELECT weight FROM tasks")] == [3.5, 10]
    with pytest.raises(tw.InputError, match="how often"):
        weighted_shapes("m=4,weight=-1")


@pytest.mark.system
def test_jobs_show_says_how_the_ranking_held(inline):
    inline("tune", kernel("sleepy"), "--shape", "n=40", "--trials", 20, "--no-ray", "--workers", 1)
    assert inline.json("jobs", "show", 1)["audit"] is not None
    assert "pruned config" in inline("jobs", "show", 1).stdout
