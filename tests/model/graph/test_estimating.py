"""The two estimators, on a made-up device whose true costs are known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from support import ROOT
from support.readers import DATA, real
from support.timed_programs import CALL_NS, COLLECTIVES, chain, drawn, loop, step_times_ns, timed
from tilewright_core.errors import InputError
from tilewright_core.estimate import ESTIMATORS
from tilewright_model.graph import model_file, reading
from tilewright_model.graph.estimating import rates, training
from tilewright_model.graph.estimating.estimator import Estimator
from tilewright_model.graph.estimating.work import from_graph

LEARNT = [*drawn(47, 0), (["sine", "dot"], 100)]
LONGER = [timed(*program, split="test") for program in drawn(12, 1, steps=(4, 7))]
both = pytest.mark.parametrize("kind", ESTIMATORS)


@pytest.fixture(scope="module")
def trained():
    return training.train([*(timed(*program) for program in LEARNT), *LONGER], steps=90)


def estimate(trained, text, kind="network", top=100):
    model = model_file.to_bytes(trained.parts)
    return Estimator(model, kind).estimate(reading.from_hlo(text.encode()), top)


def test_both_beat_a_fit_to_flops_and_bytes_on_longer_programs_than_they_saw(trained):
    def totals(graphs):
        """All of the arithmetic is one column."""
        by_class = np.array([from_graph(graph).totals() for graph in graphs])
        return np.column_stack([by_class[:, :6], by_class[:, 6:].sum(1)])

    learnt = [timed(*program) for program in LEARNT]
    known_ns, times_ns = (np.array([one.time_ns for one in some]) for some in (learnt, LONGER))
    fitted = totals(LONGER) @ rates.fit(totals(learnt), known_ns, (*rates.TOTALS[:6], "plain"))
    errors = trained.report["median_error"]["held_out"]
    assert max(errors.values()) < 0.15 < np.median(np.abs(fitted / times_ns - 1))
    assert (trained.report["programs"], trained.report["held_out"]) == (48, 12)


def test_step_times_alone_teach_the_network_which_instruction_is_costly():
    blind = training.train((timed(*program, profiled=False) for program in LEARNT), steps=90)
    found = estimate(blind, chain(["tanh", "negate", "sine", "abs"], 300))
    assert [cost.name for cost in found.costliest[:2]] == ["v3", "v1"]


@both
def test_the_parts_add_up_to_the_estimate(trained, kind):
    found = estimate(trained, chain(["tanh", "sine", "dot", "abs"], 64), kind, top=2)
    listed = [cost.time_ns for cost in found.costliest]
    assert found.time_ns == pytest.approx(found.overhead_ns + sum(listed) + found.others_ns)
    assert found.costliest[0].name == "v2" and listed[0] > listed[1] and found.others_ns > 0
    assert found.collectives_ns == 0 and not found.notes


def test_the_table_gives_profiled_times_and_says_how_much_it_had_to_scale(trained):
    known = estimate(trained, chain(["dot", "sine"], 100), "table")
    assert known.fallback_share == 0
    assert known.time_ns == pytest.approx(
        CALL_NS + sum(step_times_ns(["dot", "sine"], 100).values())
    )
    mixed = estimate(trained, chain(["sine", "cosine"], 100), "table")
    [cosine] = [cost for cost in mixed.costliest if cost.name == "v2"]
    assert mixed.fallback_share == pytest.approx(cosine.time_ns / mixed.time_ns)


@both
def test_a_loop_costs_its_trips(trained, kind):
    few, many = (estimate(trained, loop(f"constant({n})"), kind).costliest[0] for n in (7, 700))
    assert (few.name, few.executions, many.executions) == ("y", 7, 700)
    assert many.time_ns == pytest.approx(100 * few.time_ns, rel=1e-4)


def test_a_loop_of_unknown_length_is_told_of_and_teaches_no_instruction_time(trained):
    text = loop("multiply(j, j)")
    assert any("how often repeat will loop" in note for note in estimate(trained, text).notes)
    for source, learnt in ((text, False), (loop(), True)):
        graph = reading.from_hlo(source.encode())
        work = from_graph(replace(graph, node_times_ns=np.full(len(graph), 5.0)))
        assert np.isfinite(work.rows["profiled_ns"]).any() == learnt


@both
def test_collectives_in_all_their_forms_have_a_subtotal(trained, kind):
    found = estimate(trained, COLLECTIVES, kind)
    talking = {cost.name: cost.time_ns for cost in found.costliest if cost.collective}
    assert set(talking) == {"plain", "begun", "ended", "wrapped", "unwrapped"}
    assert 0 < found.collectives_ns == pytest.approx(sum(talking.values()))
    assert any("never saw all-reduce" in note for note in found.notes)


def test_a_module_unlike_the_training_data_gets_a_note(trained):
    assert "unoptimized HLO" in estimate(trained, loop()).notes[0]
    assert (
        "never saw bf16" in estimate(trained, chain(["sine"], 64).replace("f32", "bf16")).notes[0]
    )
    assert "far outside" in estimate(trained, chain(["dot"], 50_000)).notes[0]


@both
def test_a_module_that_computes_nothing_still_costs_a_call(trained, kind):
    found = estimate(trained, "HloModule m\nENTRY e {\n ROOT p = f32[4] parameter(0)\n}", kind)
    assert found.time_ns == found.overhead_ns > 0 and not found.costliest


@real
@both
def test_real_modules(trained, kind):
    estimator = Estimator(model_file.to_bytes(trained.parts), kind)
    for path in sorted((DATA / "hlo").iterdir()):
        found = estimator.estimate(next(reading.read(path)))
        assert 0 < found.time_ns < math.inf
        assert (found.collectives_ns > 0.5 * found.time_ns) == ("psum" in path.name)


def test_a_resumed_run_is_the_run_that_was_interrupted(tmp_path, monkeypatch):
    monkeypatch.setattr("tilewright_model.graph.training.CHECKPOINT_EVERY_S", 0)
    graphs, checkpoint = [timed(*program) for program in LEARNT[:8]], tmp_path / "checkpoint"

    def interrupt(done, *_):
        if done == 2:
            raise KeyboardInterrupt

    def run(**options):
        result = training.train(graphs, steps=4, **options)
        return model_file.to_bytes(result.parts), result.report["resumed_at_epoch"]

    whole, _ = run()
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=checkpoint, progress=interrupt)
    assert run(checkpoint=checkpoint) == (whole, 2)
    saved = model_file.read(checkpoint).parts
    other, resumed_at = run(checkpoint=checkpoint, seed=1)
    assert other != whole and resumed_at == 0
    # The network's weights are read before the damage is found, and must not stay.
    model_file.write(checkpoint, {**saved, "optimizer": model_file.Part({})})
    assert run(checkpoint=checkpoint) == (whole, 0)


def test_a_group_on_both_sides_of_the_split_is_told_of():
    graphs = [timed(["abs"], n, group="twins", split=s) for n, s in ((32, "train"), (64, "test"))]
    assert any("'twins'" in note for note in training.train(graphs, steps=1).notes)
    with pytest.raises(InputError, match="No timed program is left"):
        training.train(graphs[1:])


@pytest.mark.parametrize(
    ("kind", "part", "array", "value"),
    [
        ("table", "table", "rates_ns", np.zeros(len(rates.TOTALS))),
        ("table", "table", "keys", np.zeros(3)),
        ("network", "estimator", "log_rates", np.full(len(rates.TOTALS), -1e6)),
        ("network", "estimator", "log_rates", np.full(len(rates.TOTALS), 1e6)),
        ("network", "estimator", "limits", np.zeros(3)),
    ],
)
def test_a_damaged_model_is_an_error_and_never_a_time(trained, kind, part, array, value):
    broken = replace(trained.parts[part], arrays={**trained.parts[part].arrays, array: value})
    with pytest.raises(InputError, match="damaged"):
        estimate(replace(trained, parts=trained.parts | {part: broken}), chain(["abs"], 7), kind)


@pytest.mark.parametrize(
    ("kind", "expected_ns"),
    [("network", [54929, 200576, 45752]), ("table", [56281, 199755, 49447])],
)
def test_a_model_saved_by_the_first_release_still_estimates_the_same(kind, expected_ns):
    estimator = Estimator(ROOT / "tests/model/graph/saved/estimators-1.model", kind)
    modules = chain(["sine", "dot", "abs"], 77), loop(), COLLECTIVES
    found = [estimator.estimate(reading.from_hlo(text.encode())).time_ns for text in modules]
    assert found == pytest.approx(expected_ns, rel=1e-4)


def test_a_model_from_a_newer_release_is_refused(trained):
    newer = replace(trained.parts["table"], settings={"revision": 99})
    with pytest.raises(InputError, match="newer Tilewright"):
        estimate(replace(trained, parts={"table": newer}), loop())
