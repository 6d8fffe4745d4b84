"""A trained model steers layout jobs and replays."""

import io
import json
import os
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import tilewright as tw
from support import KERNELS, kernel, query
from support.simulated import CPU, Simulated
from tilewright._cli import display
from tilewright._cli.main import app
from tilewright_core import sampling
from tilewright_core.blob import Blob
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest, JobState
from tilewright_core.kernel import program_of, space_for
from tilewright_core.layouts import LayoutProgram, Placement
from tilewright_core.space import Space
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine.database import Database
from tilewright_model import priors
from tilewright_model.graph import model_file
from tilewright_model.graph.ranking import training
from tilewright_model.graph.steering import Layouts
from tilewright_model.search import candidates
from tilewright_server.coordinator import Coordinator
from tilewright_server.planning.priors import Priors

os.environ["JAX_PLATFORMS"] = "cpu"

HLO = """HloModule batched
ENTRY e {
  a = f32[4,6,8] parameter(0)
  b = f32[4,8,10] parameter(1)
  ROOT d = f32[4,6,10] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0}, \
lhs_contracting_dims={2}, rhs_contracting_dims={1}
}"""
PLACES = (Placement("out0", "d"), Placement("dot0_lhs", "d", 0), Placement("dot0_rhs", "d", 1))
PROGRAM = LayoutProgram(HLO, PLACES)
ORDERS = ["default", "0-2-1", "1-0-2", "1-2-0", "2-0-1", "2-1-0"]
PARAMETERS = {place.parameter: ORDERS for place in PLACES}
SPACE = Space.of(PARAMETERS)


def time_ns(_, config):
    """The left operand is best with its first dimension minor, and the others by default."""
    changes = (config["out0"] != "default") + (config["dot0_rhs"] != "default")
    return 1000 * (1 if config["dot0_lhs"].endswith("0") else 2) * 1.2**changes


@pytest.fixture(scope="module")
def graph():
    rows = sampling.pool(SPACE).rows
    found = Layouts(PROGRAM, SPACE).graph(rows)
    times_ns = np.array([time_ns({}, SPACE.config(row)) for row in rows.tolist()])
    return replace(
        found, configs=replace(found.configs, times_ns=times_ns, runs=found.configs.runs + 1)
    )


@pytest.fixture(scope="module")
def model(graph, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("model"), training.Settings(steps=60)
    parts = training.train(training.gather([graph], folder, settings), folder, settings)
    model_file.write(folder / "layout.model", parts)
    return folder / "layout.model"


class LayoutWorker(Simulated):
    program = PROGRAM

    def __call__(self, lease):
        report = super().__call__(lease)
        if not lease.wants_program:
            return report
        shapes = tuple(replace(shape, program=self.program) for shape in report.description.shapes)
        return replace(report, description=replace(report.description, shapes=shapes))

    def serve(self, coordinator, job, trials=float("inf")):
        while (
            status := coordinator.store.job(job, 1, True)
        ).state.is_open and status.tried < trials:
            if lease := coordinator.lease(self.info, 0.05):
                coordinator.report(self(lease))
        return status


def test_a_layout_is_spelt_from_minor_to_major_in_its_operand_s_slot():
    config = {"out0": "default", "dot0_lhs": "1-2-0", "dot0_rhs": "2-0-1"}
    graph = Layouts(PROGRAM, SPACE).graph(candidates.on_grid(SPACE, [config]))
    assert [graph.instructions[node].name for node in graph.configs.nodes] == ["d"]
    unset = [-1] * 3
    assert graph.configs.features.tolist() == [[[*unset * 2, 0, 2, 1, *unset, 1, 0, 2, *unset]]]


@pytest.mark.system
def test_each_parameter_is_placed_on_an_array_of_its_shape(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.syspath_prepend(KERNELS)
    from xla_programs import inner, small

    def twice(a, b):
        return inner(inner(a, b), b), b

    from tilewright import xla

    inputs = np.ones((3, 5), np.float32), np.ones((5, 5), np.float32)
    expected = {
        small: {
            "in0": [("parameter", (2, 3, 5, 6))],
            "in1": [("parameter", (4, 3, 3, 3))],
            "in2": [("parameter", (30, 16))],
            "in3": [("parameter", (16, 16))],
            "out0": [("multiply", (8, 16))],
            "conv0_input": [("convolution", (2, 3, 5, 6))],
            "conv0_kernel": [("convolution", (4, 3, 3, 3))],
            "reshape0_input": [("reshape", (2, 4, 5, 6))],
            "dot0_lhs": [("dot", (8, 30))],
            "dot0_rhs": [("dot", (30, 16))],
            "dot1_lhs": [("dot", (8, 16))],
            "dot1_rhs": [("dot", (16, 16))],
        },
        xla.from_function(twice, inputs=lambda *_: inputs): {
            "in0": [("parameter", (3, 5))],
            "in1": [("parameter", (5, 5))],
            "out0": [("tanh", (3, 5))],
            "out1": [("parameter", (5, 5))],
            "dot0_lhs": [("dot", (3, 5))] * 2,
            "dot0_rhs": [("dot", (5, 5))] * 2,
        },
    }
    for declared, wanted in expected.items():
        program, space = program_of(declared)({}, CPU), space_for(declared, {}, CPU)
        nodes = Layouts(program, space).graph(candidates.stack(space, [])).instructions
        named, found = {node.name: node for node in nodes}, {}
        for place in program.placements:
            node = named[place.instruction]
            array = node if place.operand is None else nodes[node.operands[place.operand]]
            found.setdefault(place.parameter, []).append((node.opcode, array.outputs[0].dimensions))
        assert found == wanted
        assert "call" not in {node.opcode for node in nodes}


def test_a_steered_job_outlives_its_coordinator_and_a_dump_keeps_its_model(model, tmp_path):
    worker, request = LayoutWorker(time_ns, PARAMETERS), JobRequest("fake", ({},), trials=20)
    with closing(Coordinator(Database(tmp_path / "old.db"))) as coordinator:
        job = coordinator.submit(request, None, Blob.read(model)).job
        assert worker.serve(coordinator, job, trials=2).tasks[0].best_ns == pytest.approx(1000)
    with closing(Coordinator(Database(tmp_path / "old.db"))) as coordinator:
        status = worker.serve(coordinator, job)
        dump.write(coordinator.database, file := io.BytesIO(), None)
    assert (status.state, status.tried, status.steered) == (JobState.DONE, 20, 17)
    assert (status.audit.pruned_tried, status.audit.pruned_won) == (2, 0)
    assert display.steering_lines(status)[0].startswith("  17 chosen with the trained model; ")
    with closing(Database(tmp_path / "new.db")) as new:
        load(new, DumpReader(io.BufferedReader(io.BytesIO(file.getvalue())), "dump"), None)
        rows = sampling.pool(SPACE).rows
        scores = priors.load(Priors(new).of(Blob.read(model).key, 1), SPACE).score(rows)[:, 0]
    assert time_ns({}, SPACE.config(rows[scores.argmin()].tolist())) == 1000


def test_a_program_that_cannot_be_read_fails_its_job_before_any_trial(model, tmp_path):
    worker = LayoutWorker(time_ns, PARAMETERS)
    worker.program = LayoutProgram(HLO, (Placement("out0", "gone"),))
    with closing(Coordinator(Database(tmp_path / "store.db"))) as coordinator:
        job = coordinator.submit(JobRequest("fake", ({},)), None, Blob.read(model)).job
        status = worker.serve(coordinator, job)
    assert (status.state, status.tried) == (JobState.FAILED, 0)
    assert "has no place for 'out0'" in status.message


def test_a_real_worker_tunes_an_hlo_file_with_a_model(cluster, model, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "step.hlo").write_text(HLO)
    given = ["--model", str(model), "--trials", "4", "--server", cluster.address, "--json"]
    done = CliRunner().invoke(app, ["tune", str(tmp_path / "step.hlo"), *given])
    [answer] = json.loads(done.stdout)
    assert answer["confirmed"]
    assert "2 chosen with the trained model; 89% of" in done.stderr
    trials = query(cluster.db, "SELECT * FROM trials WHERE origin = 'prior' ORDER BY id")
    assert json.loads(trials[0]["configs"])[0]["dot0_lhs"].endswith("0")


def test_what_cannot_be_steered_is_refused_before_any_trial(cluster, model, tmp_path):
    layout = model_file.read(model).part("layout")
    weights = dict(layout.arrays) | {"score.weight": np.zeros(3)}
    cases = {
        "bad.model is damaged or cut off": model.read_bytes()[:-40],
        "bad.model has no layout part": model_file.to_bytes({"tile": layout}),
        "weights 'score.weight' do not fit": model_file.to_bytes(
            {"layout": replace(layout, arrays=weights)}
        ),
        "is not a layout kernel": model.read_bytes(),
    }
    before = query(cluster.db, "SELECT id FROM results")
    for message, content in cases.items():
        (tmp_path / "bad.model").write_bytes(content)
        with pytest.raises(InputError, match=message):
            tw.tune(kernel("sleepy"), "n=1", model=tmp_path / "bad.model", server=cluster.address)
    with pytest.raises(InputError, match="cannot steer the strategy random"):
        tw.tune("smm", "4x4x4", model=model, strategy="random", server=cluster.address)
    assert query(cluster.db, "SELECT id FROM results") == before


def test_replay_takes_a_model_and_says_when_it_has_seen_the_graph(graph, model, tmp_path):
    def replayed(features):
        np.savez(
            tmp_path / "graph.npz",
            node_feat=features,
            node_opcode=graph.opcodes,
            edge_index=graph.edges,
            node_config_ids=graph.configs.nodes,
            node_config_feat=graph.configs.features.astype(np.float32),
            config_runtime=graph.configs.times_ns.astype(np.int64),
        )
        given = ["--model", str(model), "--trials", "2", "--seeds", "3", "--json"]
        done = CliRunner().invoke(app, ["replay", str(tmp_path / "graph.npz"), *given])
        assert [run["score"] for run in json.loads(done.stdout)["runs"]] == [1, 1, 1]
        return done.stderr

    assert "was trained on graph, with up to 216 of these 216 configs" in replayed(graph.features)
    other = graph.features.copy()
    other[:, 21] += 1
    assert "was trained on" not in replayed(other)
