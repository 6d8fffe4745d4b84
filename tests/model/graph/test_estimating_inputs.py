"""Manifests and profiles."""

import gzip
import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import need
from support.timed_programs import chain, loop
from tilewright._formats import graph_manifest
from tilewright_core.errors import InputError
from tilewright_model.graph import profiles, reading
from tilewright_proto.hlo_pb2 import HloExecutionProfileData

GRAPH = reading.from_hlo(chain(["sine", "dot"], 8).encode())
TRACING = """
import pathlib, jax, jax.numpy as jnp
def steps(x):
    return jax.lax.fori_loop(0, 6, lambda _, y: jnp.tanh(y @ x), x).sum(0)
x, other = jnp.ones((192, 192)), jax.jit(jnp.sin)
compiled = jax.jit(steps).lower(x).compile()
pathlib.Path("compiled.hlo").write_text(compiled.as_text())
pathlib.Path("lowered.hlo").write_text(jax.jit(steps).lower(x).as_text("hlo"))
other(x)
with jax.profiler.trace("trace"):
    for _ in range(3):
        other(x).block_until_ready(), compiled(x).block_until_ready()
"""


def times_of(graph):
    pairs = zip(graph.instructions, graph.node_times_ns, strict=True)
    return {one.name: time_ns for one, time_ns in pairs if np.isfinite(time_ns)}


def counters(cycles):
    profile = HloExecutionProfileData(profile_counters=[sum(cycles.values()), *cycles.values()])
    computation = profile.printer_data.computation_infos.add(name="main")
    for index, name in enumerate(cycles, 1):
        computation.instruction_infos.add(short_name=f"%{name} = f32[] x()", profile_index=index)
    return profile.SerializeToString()


def trace(*events, line="worker"):
    title = {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": line}}
    rest = [
        {"ph": "X", "pid": 1, "tid": 2, "name": name, "ts": start, "dur": length, "args": stats}
        for name, start, length, stats in events
    ]
    return json.dumps({"traceEvents": [title, *rest]}).encode()


def op(name, run=0, **more):
    return {"hlo_op": name, "hlo_module": "chain", "run_id": run} | more


@pytest.fixture
def attach(tmp_path):
    def attached(data, clock_ghz=None, graph=GRAPH):
        (tmp_path / "profile").write_bytes(data)
        return times_of(profiles.attach(graph, tmp_path / "profile", clock_ghz))

    return attached


@pytest.mark.system
def test_a_real_trace_in_both_its_formats(tmp_path, monkeypatch):
    need(find_spec("jax"), "JAX")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    subprocess.run([sys.executable, "-c", TRACING], cwd=tmp_path, check=True)
    graph, lowered = (next(reading.read(tmp_path / f"{x}.hlo")) for x in ("compiled", "lowered"))
    times_ns = times_of(profiles.attach(graph, tmp_path / "trace"))
    [listing] = tmp_path.rglob("*.trace.json.gz")
    assert times_of(profiles.attach(graph, listing)) == pytest.approx(times_ns, rel=1e-3, abs=50)
    [loop_name] = [one.name for one in graph.instructions if one.opcode == "while"]
    # One loop holds six products of 14 Mflop, and no CPU does 10 Tflop/s.
    assert times_ns.pop(loop_name) >= max(times_ns.values()) > 8_000
    with pytest.raises(InputError, match="goes with the compiled module"):
        profiles.attach(lowered, tmp_path / "trace")


def test_cycles_become_times_by_the_clock_rate(attach):
    data = counters({"v0": 0, "v1": 5000, "v2": 300})
    assert attach(data, 2.5) == {"v1": 2000, "v2": 120}
    for clock_ghz, message in ((None, "--clock-ghz"), (2.5e9, "in GHz"), (0, "in GHz")):
        with pytest.raises(InputError, match=message):
            attach(data, clock_ghz)


def test_a_time_is_the_median_run_and_lasts_until_the_end_mark(attach):
    runs = [("v1", 1000 * run, length, op("v1", run)) for run, length in enumerate((90, 4, 5))]
    handed_over = [("v2", 100, 1, op("v2")), ("end: v2", 140, 0, {})]
    stranger = ("v1", 0, 999, op("v1", hlo_module="another"))
    assert attach(gzip.compress(trace(*runs, *handed_over, stranger))) == {"v1": 5000, "v2": 40_000}


def test_a_device_line_with_no_runs_marked_is_divided_by_the_steps(attach):
    step = [("%repeat = (s32[]) while(%start)", 0, 30, {}), *[("y", 0, 2, {})] * 7]
    found = attach(trace(*step * 3, line="XLA Ops"), graph=reading.from_hlo(loop().encode()))
    assert found == {"repeat": 30_000, "y": 14_000}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no instruction's time"),
        (trace(("v1", 0, 1, op("v1")))[:-9], "cut off"),
        (gzip.compress(trace())[:-9], "cut off"),
        (trace(("v1", 0, -1, op("v1"))), "no usable time"),
        (trace(("v1", 0, 1, op("v1", hlo_module="jit_f"))), "only of: jit_f"),
        (trace(*[("v1", 0, 1, op("v1", program_id=n)) for n in (1, 2)]), "2 programs"),
        (counters({"fusion.9": 5}), "such as 'fusion.9'"),
        (counters({"v1": -5}), "no usable counter"),
    ],
    ids=range(8),
)
def test_a_profile_that_cannot_be_used_says_why(attach, data, message):
    with pytest.raises(InputError, match=message):
        attach(data, 1.0)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.booleans(), st.integers(0, 999), st.binary(max_size=3))
def test_a_damaged_profile_gives_times_or_an_input_error(attach, is_trace, place, noise):
    data = trace(("v1", 0, 1, op("v1"))) if is_trace else counters({"v1": 5, "v2": 7})
    place %= len(data)
    try:
        found = attach(data[:place] + noise + data[place + 1 :], 1.0)
    except InputError:
        return
    assert found and min(found.values()) >= 0


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "hlo").mkdir()
    (tmp_path / "hlo" / "a.hlo").write_text(chain(["sine", "dot"], 8))
    (tmp_path / "empty.hlo").write_text("HloModule m\n")
    (tmp_path / "a.pb").write_bytes(counters({"v1": 50}))

    def read(text, unit="", encoding="utf-8"):
        path = tmp_path / ("m.json" if text.startswith("[") else "m.csv")
        path.write_bytes(text.encode(encoding))
        return [entry.graph(2.0) for entry in graph_manifest.entries(path, unit)]

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("file,time_ms\nhlo/a.hlo,1.5", {}),
        ("path,stepTimeUs,comment\nhlo/a.hlo,1500,fast\n", {}),
        ("Run of May\r\n\r\nHLO file;Step time (ms)\r\nhlo\\a.hlo;1,5\r\n", {"encoding": "utf-16"}),
        ("file\ttime\nhlo/a.hlo\t0.0015\n", {"unit": "s"}),
        ("file,time\nhlo/a.hlo,1.5 ms\n", {}),
        ("file,time,unit\nhlo/a.hlo,1500000,ns\n", {}),
        ("hlo,seconds\nhlo/a.hlo,1.5e-3\n", {}),
        ('[{"file": "hlo/a.hlo", "time_ms": 1.5, "profile": null}]', {}),
        ('[{"file": "hlo/a.hlo", "time_us": "1500"}]', {}),
    ],
)
def test_a_manifest_as_people_save_it(manifest, text, options):
    [graph] = manifest(text, **options)
    assert (graph.name, graph.time_ns) == ("chain", pytest.approx(1.5e6))


def test_the_optional_columns(manifest):
    first, second = manifest(
        "file,time_us,profile,group,split\nhlo/a.hlo,2,a.pb,g,Validation\nhlo/a.hlo,3,,,\n"
    )
    assert (times_of(first), first.group, first.split) == ({"v1": 25}, "g", "valid")
    assert (second.node_times_ns, second.split) == (None, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,time\nhlo/a.hlo,2\n", "line 2: the time has no unit"),
        ("file,flops\nhlo/a.hlo,2\n", "needs a column"),
        ("file,time_ms,latency_us\nhlo/a.hlo,2,3\n", "line 1: both"),
        ("file,time_ms\n", "lists no files"),
        ("file,time_ms\nhlo/a.hlo,2\nhlo/a.hlo,0\n", "line 3: .* no program's time"),
        ("file,time_ms\nhlo/a.hlo,2\nhlo/a.hlo,\n", "line 3"),
        ("file,time_ms\nhlo/a.hlo,2\nhlo/a.hlo\n", "line 3"),
        ("file,time_ms\n\nb.hlo,2\n", "line 3: there is no 'b.hlo'"),
        ("file,time_ms\nempty.hlo,2\n", "line 2: .*no entry computation"),
        ("file,time_ms,split\nhlo/a.hlo,2,later\n", "line 2: the split"),
        ("file,time_ms,profile\nhlo/a.hlo,2,empty.hlo\n", "line 2: The profile"),
        ('[{"file": "hlo/a.hlo", "time_ms": true}]', "entry 1"),
        ('[{"file": "hlo/a.hlo",\n', "line 2"),
    ],
)
def test_a_bad_manifest_names_its_line(manifest, text, message):
    with pytest.raises(InputError, match=message):
        manifest(text)


def test_a_unit_that_contradicts_the_header_is_refused(manifest):
    with pytest.raises(InputError, match="is in ms, but --unit says us"):
        manifest("file,time_ms\nhlo/a.hlo,2\n", "us")
