"""`tilewright check`, on kernels that go wrong in each of its steps."""

import json
import signal

import pytest

import tilewright as tw
from support import KERNELS, kernel, wait_for

pytestmark = pytest.mark.system
BROKEN = kernel("broken")
STEPS = ["declaration", "inputs", "reference", "compile", "build", "run", "compare", "baseline"]


def by_name(result):
    return {step.name: step for step in result.steps}


def statuses(result):
    return {step.name: step.status for step in result.steps if step.status != "ok"}


def test_a_sound_kernel_passes_every_step_and_makes_no_store(inline):
    [result] = inline.json("check", BROKEN, "--shape", "N=8")
    assert [(step["name"], step["status"]) for step in result["steps"]] == [
        (name, "ok") for name in STEPS
    ]
    assert result["ok"] and result["device"] and result["shape"] == {"n": 8, "fault": "none"}
    assert not list(inline.folder.iterdir())


@pytest.mark.parametrize("name", [name for name in STEPS if name != "compare"])
def test_a_failing_step_has_the_users_frames_and_prints(name):
    [result] = tw.check(BROKEN, {"n": 8, "fault": name})
    [failed] = [step for step in result.steps if step.status == "failed"]
    assert failed.name == name and not result.ok
    assert set(failed.output.splitlines()) == {f"about to fail in {name}"}
    files = [line for line in failed.traceback.splitlines() if line.startswith("  File")]
    assert len(files) == 2 and all(f'"{KERNELS / "broken.py"}"' in line for line in files)
    assert failed.traceback.endswith(f"ValueError: bad {name}\n")
    assert all(step.message for step in result.steps if step.status == "unchecked")


@pytest.mark.parametrize(
    ("way", "name", "said"),
    [
        ("wrong", "compare", ["scale factor of 1.5"]),
        ("crash", "run", ["Killed by SIGSEGV", "| last words", "ctypes.string_at(0)"]),
        ("exit", "run", ["Ended its process, with status 0"]),
        ("hang", "run", ["still running after 4 s", "time.sleep("]),
    ],
)
def test_a_config_that_is_wrong_dies_or_hangs_is_reported(inline, way, name, said):
    options = ["--config", f"way={way}", "--timeout", 4 if way == "hang" else 60]
    out = inline("check", BROKEN, "--shape", "n=8", *options, status=1).stdout
    assert f"Failed: {name}." in out and all(words in out for words in said)
    assert not inline.processes()


def test_with_no_reference_the_default_is_not_called_right():
    [default] = tw.check(kernel("broken:unreferenced"), "n=8")
    assert default.ok and statuses(default) == {"compare": "unchecked"}
    [wrong] = tw.check(kernel("broken:unreferenced"), "n=8", config={"way": "wrong"})
    assert statuses(wrong) == {"compare": "failed"}


def test_a_default_that_is_ruled_out_cannot_stand_in_for_the_reference():
    said = "default config, which breaks the constraint 'size != n' for"
    [result] = tw.check(kernel("broken:misfit"), "n=1", config={"size": 2})
    assert statuses(result) == {"declaration": "failed"} and said in result.steps[0].message
    with pytest.raises(tw.InputError, match=said):
        tw.bench(kernel("broken:misfit"), "n=2/1", {"size": 2})


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([kernel("broken:brokn"), "--shape", "n=8"], "Did you mean 'broken'"),
        ([BROKEN, "--shape", "m=8"], "needs the shape key 'n'"),
        ([BROKEN, "--shape", "n=8", "--config", "size=99"], "breaks the constraint"),
        ([BROKEN, "--shape", "n=8", "--target", "cuda:90"], "runs on cpu, not on cuda"),
        ([BROKEN, "--shape", "n=8", "--config", "size=1", "--config", "size=2"], "one --config"),
        ([BROKEN], "at least one shape"),
    ],
)
def test_bad_input_is_no_failed_step(inline, words, said):
    done = inline("check", *words, "--json", status=2)
    assert said in done.stderr and not done.stdout


def test_a_killed_command_leaves_no_process(cli):
    process = cli.start("check", BROKEN, "--shape", "n=8", "--config", "way=hang")
    seen = set()

    def second_child():
        seen.update(p.pid for p in cli.processes() if p.pid != process.pid)
        return len(seen) > 1

    wait_for(second_child)
    process.send_signal(signal.SIGKILL)
    wait_for(lambda: not cli.processes())


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.parametrize(
    ("shape", "expected", "said"),
    [
        ("does=wrong", {"compare": "failed"}, "offset of +1"),
        ("dtype=bfloat16", {"compare": "unchecked"}, "miscomputes bfloat16"),
    ],
)
def test_tritons_interpreter_judges_only_what_it_can(no_gpu, shape, expected, said):
    pytest.importorskip("triton")
    [result] = tw.check(kernel("triton_interpreted:squared"), shape)
    assert (result.target, result.device) == ("cuda:90", None)
    assert statuses(result) == expected and said in by_name(result)["compare"].message


def test_a_cuda_kernel_is_compiled_and_not_run(no_gpu, inline):
    pytest.importorskip("cuda.bindings")
    out = inline("check", "smm", "--shape", "4x4x4", "--target", "cuda:80").stdout
    assert "compile     ok" in out and "run, compare: Only a GPU can run its binary" in out


def test_pallas_is_interpreted(inline):
    pytest.importorskip("jax")
    done = inline("check", "pallas-matmul", "--shape", "128x128x128", "--json")
    [result] = json.loads(done.stdout)
    assert result["target"] == "tpu:v5e"
    assert {step["name"]: step["status"] for step in result["steps"]}["compare"] == "ok"
