"""What `check` holds against Triton's interpreter, and not against a kernel."""

import json

import pytest

from tilewright_core.target import Target
from tilewright_worker.dry_run import interpreters
from tilewright_worker.dry_run.messages import DryRunRequest
from tilewright_worker.dry_run.recorder import StepRecorder

tl = pytest.importorskip("triton.language")
interpreter = pytest.importorskip("triton.runtime.interpreter")
torch = pytest.importorskip("torch")


def square(x, HOW: tl.constexpr):
    at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(at)
    if HOW == "assembly":
        tile = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tile], tl.float32, True, 1)
    else:
        tile = tl.dot(tile, tile, input_precision=HOW)
    tl.store(at, tile)


def launch(how, programs=1):
    interpreter.InterpretedFunction(square)[(programs,)](torch.zeros(256), how)


@pytest.fixture
def watch(monkeypatch):
    """Its patches are meant to last, so they are undone here."""
    monkeypatch.setattr(interpreter.TensorHandle, "__init__", interpreter.TensorHandle.__init__)
    builder = interpreter.InterpreterBuilder
    for name in ("set_grid_dim", "set_grid_idx", "create_dot"):
        monkeypatch.setattr(builder, name, getattr(builder, name))
    monkeypatch.setattr(interpreters, "_SAMPLE_S", 0.01)
    return interpreters.TritonWatch(20, pytest.fail)


def test_tf32_is_noticed(watch):
    launch("ieee")
    assert watch.launched and not watch.used_tf32
    launch("tf32")
    assert watch.used_tf32


@pytest.mark.parametrize(
    ("work", "status", "said"),
    [
        (lambda: launch("assembly"), "unchecked", "inline_asm not supported"),
        (lambda: launch("ieee", 10**9), "unchecked", "of 1,000,000,000 programs"),
        (lambda: launch("ieee") or 1 / 0, "failed", "ZeroDivisionError"),
    ],
)
def test_only_the_interpreters_own_limits_are_excused(watch, tmp_path, work, status, said):
    (events := tmp_path / "events").touch()
    recorder = StepRecorder(events, DryRunRequest("k", {}, {}, 60, Target("cuda"), present=False))
    with recorder.step("run", stands_in=True):
        work()
    ended = json.loads(events.read_text().splitlines()[-1])["ended"]
    assert ended["status"] == status and said in ended["message"]
