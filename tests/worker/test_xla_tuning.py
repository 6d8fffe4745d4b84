"""Layouts tuned by real workers, from the command line and from Python."""

import importlib
import json
import os
import runpy
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest

import tilewright as tw
from support import KERNELS, ROOT, kernel
from tilewright_worker.devices import discovery

os.environ["JAX_PLATFORMS"] = "cpu"
jax = pytest.importorskip("jax")

EXAMPLE = ROOT / "examples" / "xla_layouts.py"
PRODUCT = """HloModule m
ENTRY e {
  p = f64[4,6] parameter(0)
  v = f64[6] parameter(1)
  ROOT d = f64[4] dot(p, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""


def test_the_example_is_tuned_exported_and_applied(cluster, inline):
    [answer] = cluster.tune(f"{EXAMPLE}:layer", "batch=2", trials=2, strategy="model")
    assert answer.confirmed
    assert answer.is_default == (set(answer.config.values()) == {"default"})
    assert {row["status"] for row in cluster.rows} <= {"ok", "invalid"}
    inline("export", f"{EXAMPLE}:layer", "--format", "jax", "--out", "out.py", "--db", cluster.db)
    example = runpy.run_path(str(EXAMPLE))
    args = example["inputs"](answer.shape, np.random.default_rng(0))
    fast = runpy.run_path(str(inline.folder / "out.py"))["wrap"](example["attend"])
    np.testing.assert_allclose(fast(*args), example["attend"](*args), atol=1e-4)


def test_over_fifty_choices_are_searched_near_the_default(cluster, monkeypatch):
    monkeypatch.syspath_prepend(KERNELS)
    deep = importlib.import_module("xla_programs").deep
    [answer] = cluster.tune(deep, "depth=17", trials=3, strategy="model")
    assert (answer.kernel, len(answer.config), answer.confirmed) == ("layers", 53, True)
    configs = [row["config"] for row in cluster.searched]
    changes = sorted(sum(value != "default" for value in one.values()) for one in configs)
    assert changes[0] == 0
    assert len(changes) == 3
    assert all(1 <= count <= 20 for count in changes[1:])
    assert {row["status"] for row in cluster.rows} <= {"ok", "invalid"}
    assert tw.best(deep, db=cluster.db) == [answer]


@pytest.mark.skipif(len(discovery.cpu_slots()) < 2, reason="a builder needs a core of its own")
@pytest.mark.system
def test_a_builder_compiles_and_checks_and_the_timing_process_only_loads(inline):
    log = inline.folder / "log"
    options = ["--device", "cpu", "--no-ray", "--builders", 1, "--strategy", "exhaustive"]
    env = {"XLA_WATCHED_LOG": str(log)}
    [answer] = inline.json(
        "tune", kernel("xla_watched:watched"), "--shape", "n=1", *options, env=env
    )
    assert answer["confirmed"]
    rows = inline.results()
    assert Counter(row["status"] for row in rows) == {"ok": 6, "invalid": 12}
    for row in rows:
        asked = json.loads(row["config"])["dot1_lhs"] != "default"
        assert ("XLA did not keep dot1_lhs" in (row["message"] or "")) == asked

    events = Counter(tuple(line.split()) for line in log.read_text().splitlines())
    timers = {pid for pid, what in events if what == "times"}
    compiled = {pid: count for (pid, what), count in events.items() if what == "program"}
    # Each compiles only the reference, whose results are the right ones.
    assert {compiled.pop(timer) for timer in timers} == {1}
    assert sum(compiled.values()) >= 6
    assert sum(not row["message"] for row in rows) == 4  # The other two are twins.


@pytest.mark.skipif(not find_spec("libtpu"), reason="libtpu is not installed")
@pytest.mark.system
def test_layouts_are_compiled_and_checked_for_a_tpu_that_is_not_here(tmp_path):
    """In a process of its own, so that libtpu and its settings stay out of this one."""
    (tmp_path / "t.hlo").write_text(PRODUCT.replace("f64", "f32"))
    code = f"""
import runpy, pytest, tilewright as tw
from tilewright import xla
tpu = tw.Target("tpu", arch="v5e")
small = runpy.run_path({str(KERNELS / "xla_programs.py")!r})["small"]
default = small.compile({{}}, {{}}, tpu)
assert b"TPU v5 lite" in default[:200] and len(default) > 10_000
assert small.compile({{}}, {{"dot0_lhs": "1-0"}}, tpu).split()[1] == default.split()[1]
with pytest.raises(tw.InvalidConfig, match="did not keep dot0_lhs=0-1"):
    small.compile({{}}, {{"dot0_lhs": "0-1"}}, tpu)
file = xla.from_hlo({str(tmp_path / "t.hlo")!r})
rows, columns = (file.compile({{}}, {{"in0": order}}, tpu) for order in ("0-1", "1-0"))
assert rows.split()[1] != columns.split()[1] and b"TPU v5 lite" in rows[:200]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_hlo_file_needs_no_python_and_equal_programs_are_timed_once(cluster, tmp_path):
    file = tmp_path / "wide.hlo"
    file.write_text(PRODUCT)
    [answer] = cluster.tune(str(file), {})
    assert (answer.kernel, answer.shape, answer.confirmed) == ("wide", {}, True)
    assert not cluster.failed
    said = {tuple(row["config"].items()): row["message"] or "" for row in cluster.searched}
    assert "the same kernel as" in said[("dot0_lhs", "0-1"), ("in0", "default")]
    assert 2 <= sum(not message for message in said.values()) < len(said) == 6
    assert tw.best(str(file), db=cluster.db) == [answer]
    file.write_text(PRODUCT[:40])
    with pytest.raises(tw.InputError, match=r"wide\.hlo is not a whole HLO program"):
        cluster.tune(str(file), {})
