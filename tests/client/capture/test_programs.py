"""Whole programs under `capture`."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tilewright as tw
from support import Cli
from tilewright_core.capture import private
from tilewright_core.capture.launch import Integers, Scalar
from tilewright_core.capture.reading import read
from tilewright_core.space import Space

pytestmark = pytest.mark.system
PROGRAMS = Path(__file__).parent / "programs"
INTERPRET = {"TRITON_INTERPRET": "1"}


def captured(folder, program, *options, **more):
    with closing(Cli(folder)) as cli:
        words = ["--out", "work", "--json", *options, "--", sys.executable, PROGRAMS / program]
        ran = cli("capture", *words, **more)
    summary, capture = json.loads(ran.stdout), read(folder / "work")
    return SimpleNamespace(
        summary=summary,
        rows={row["name"]: row for row in summary["kernels"]},
        said=ran.stderr,
        capture=capture,
        kernels={kernel.name: kernel for kernel in capture.kernels},
    )


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    return captured(folder, "interpreted.py", env=INTERPRET, status=-signal.SIGKILL)


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    return captured(folder, "absent_gpu.py", "--target", "cuda:90", status=3)


def only_launch(kernel):
    [key] = kernel.keys
    [launch] = key.launches
    return key, launch


def test_the_program_prints_what_it_would_have(real):
    command = [sys.executable, PROGRAMS / "interpreted.py"]
    alone = subprocess.run(command, env=os.environ | INTERPRET, capture_output=True, text=True)
    assert "pruning 80" in alone.stdout and alone.returncode == -signal.SIGKILL
    assert real.said.startswith(alone.stdout + alone.stderr)


def test_every_process_and_thread_is_counted_though_none_exits_cleanly(real):
    counts = {name: (row["launches"], row["shapes"]) for name, row in real.rows.items()}
    assert counts == {"double": (10, 3), "add_up": (2, 1), "gather": (1, 1)}
    calls = {key.shape["n"]: key.calls for key in real.kernels["double"].keys}
    assert calls == {100: 6, 7: 3, 99: 1}


def test_aliasing_and_alignment_are_kept(real):
    [launch] = real.kernels["double"].keys[-1].launches
    x, out = (launch.original.arguments[name] for name in ("x", "out"))
    assert (x.buffer, x.offset, x.sizes) == (out.buffer, out.offset, (99,))
    assert (launch.buffers[x.buffer].misalignment + x.offset) % 16 == 4


def test_a_plain_kernels_block_varies_with_its_grid(real):
    key = real.kernels["double"].keys[0]
    assert key.choices.default == {"BLOCK": 64, "num_warps": 4}
    call = key.launches[0].under({"BLOCK": 16, "num_warps": 8})
    assert (call.grid, call.arguments["BLOCK"]) == ((7,), Scalar(16))
    assert call.options == {"num_warps": Scalar(8)}
    assert list(real.kernels["gather"].keys[0].choices.parameters) == ["num_warps"]


def test_an_autotuners_list_is_widened_and_pruned_and_its_pick_is_the_default(real):
    key, launch = only_launch(real.kernels["add_up"])
    choices = key.choices
    assert (choices.default["BLOCK"], choices.timed) == (32, True)
    assert [rival["BLOCK"] for rival in choices.rivals] == [16, 32]
    assert choices.parameters["BLOCK"] == (16, 32, 64)
    assert Space.of(choices.parameters, choices.constraints, key.shape).allows(choices.default)
    calls = [launch.under(choices.default | {"BLOCK": size}) for size in (16, 64)]
    assert [(c.grid, c.arguments["EVEN"].value) for c in calls] == [((5,), True), ((2,), False)]
    assert launch.original.zeroed == ("total",)


def test_indices_are_kept_and_floats_and_weights_are_not(real):
    key, launch = only_launch(kernel := real.kernels["gather"])
    arguments = launch.original.arguments
    assert arguments["gate"].values.high < 0 and arguments["out"].values is None
    assert arguments["weights"].values == Integers(1, 1)
    kept = private.read_integers(real.capture.folder, arguments["token_ids"].values.contents)
    assert np.frombuffer(kept, np.int64).tolist() == list(range(100, 116))
    assert real.rows["gather"]["integers"] == ["token_ids"] and "token_ids" in real.said
    files = list(map(Path, real.summary["files"]))
    assert not any(b"7654321" in path.read_bytes() for path in files)
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert stat.S_IMODE(real.capture.folder.stat().st_mode) == 0o700
    folder = real.capture.folder.parent / "private"
    for name, data in private.private_files(real.capture, kernel).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    assert private.read_key(folder, key.shape) == key


def test_indices_that_a_skipped_launch_wrote_or_that_have_no_values_are_marked(shown):
    launches = {key.shape["tag"]: key.launches[0] for key in shown.kernels["take"].keys}
    assert [tag for tag in sorted(launches) if launches[tag].unknown] == [2, 3, 4, 6]
    assert shown.rows["take"]["unknown"] == 4 and "values of index are unknown" in shown.said
    seen, guessed = (launches[tag].original.arguments["g"].values for tag in (1, 3))
    assert (seen.seen, seen.low, guessed.seen) == (True, -2, False) and guessed.high < 0
    assert launches[4].original.arguments["g"].strides == (1, 9)
    assert "read integers that a skipped launch" in shown.said


def test_arguments_of_every_kind(shown):
    given = only_launch(shown.kernels["odd_kinds"])[1].original.arguments
    assert given["pair"].fields == ("first", "second")
    assert [tensor.offset for tensor in given["pair"].items] == [4, 0]
    assert [given[name] for name in ("bias", "floor", "seed", "KIND")] == [
        *(Scalar("py:None"), Scalar("-inf", "float")),
        *(Scalar(str(2**63), "int"), Scalar("py:tl.float16")),
    ]
    assert "return -x" in given["ACT"].origin.source["text"]
    key, launch = only_launch(shown.kernels["tiled"])
    call = launch.under(key.choices.default | {"BLOCK": 64})
    assert call.arguments["source"].block_shape == (64, 16)


def test_one_key_covers_a_subclasss_launches(shown):
    [key] = shown.kernels["tunable"].keys
    assert [(one.calls, one.original.grid) for one in key.launches] == [(2, (32,)), (1, (94,))]
    assert not key.choices.timed and len(key.choices.rivals) == 4
    assert key.choices.parameters["BLOCK"] == (16, 32, 64, 128)


def test_what_something_else_depends_on_is_left_alone(shown):
    sharing = [name for name in shown.kernels if name.startswith("sharing")]
    assert len(sharing) == 6
    for name in ("forward", "told", *sharing):
        choices = shown.kernels[name].keys[0].choices
        assert choices.parameters["BLOCK"] == (32, 64) and "BLOCK" in choices.held
        assert choices.parameters["num_warps"] == (1, 2, 4, 8)
    key, launch = only_launch(shown.kernels["by_warps"])
    assert list(key.choices.parameters) == ["num_stages"]
    assert launch.original.options["num_warps"] == Scalar(8)


def test_it_says_what_it_cannot_see_or_replay_and_still_counts(shown):
    for name, reason in (("strange_hook", "Tensor.add_"), ("strange_argument", "x is a object")):
        assert (shown.rows[name]["launches"], shown.rows[name]["shapes"]) == (1, 0)
        assert reason in shown.rows[name]["notes"][0]
    assert all(word in shown.said for word in ("torch.compile", "read NaN", "CUDA graphs"))
    assert (shown.summary["target"], shown.summary["status"]) == ("cuda:90", 3)


def test_declared_kernels_shapes_are_counted(shown):
    assert shown.kernels["smm"].shapes == (({"m": 4}, 2), ({"m": 8}, 1))


def test_a_capture_is_added_to_and_other_folders_are_refused(real, tmp_path):
    shutil.copytree(real.capture.folder, tmp_path / "work")
    code = "from tilewright._runtime import hooks; hooks.on_tuned[0]('smm', {'m': 1})"
    summary = tw.capture([sys.executable, "-c", code], tmp_path / "work")
    assert {row["name"] for row in summary["kernels"]} == {*real.rows, "smm"}
    for out, target, cause in (
        (tmp_path, None, "holds other things"),
        (tmp_path / "work" / "capture.json", None, "is a file"),
        (tmp_path / "new", "cpu", "takes a GPU"),
    ):
        with pytest.raises(tw.InputError, match=cause):
            tw.capture(["true"], out, target=target)
    assert os.listdir(tmp_path) == ["work"]


def test_a_folder_that_cannot_be_written_does_not_stop_the_program(tmp_path, capfd):
    code = (
        "import os; from tilewright._runtime import hooks; os.rename(*sys.argv[1:]); "
        "hooks.on_tuned[0]('smm', {}); os.rename(*sys.argv[:0:-1]); print('went on')"
    )
    command = [sys.executable, "-c", f"import sys; {code}", tmp_path / "work", tmp_path / "away"]
    assert tw.capture(command, tmp_path / "work")["status"] == 0
    out, err = capfd.readouterr()
    assert out == "went on\n" and "the capture is incomplete" in err


def test_damage_is_named(real, tmp_path):
    folder = shutil.copytree(real.capture.folder, tmp_path / "work")
    log = min(folder.glob("*.log"))
    text = log.read_bytes()
    log.write_bytes(text[:-10])
    assert "is cut short" in read(folder).notes[0]
    log.write_bytes(b"".join(text.splitlines(keepends=True)[:2]))
    assert "have no record" in read(folder).notes[0]
    for old, new in ((b'"grid":[', b'"grid":["'), (b'"offset":0', b'"offset":"0"')):
        log.write_bytes(text.replace(old, new))
        with pytest.raises(tw.InputError, match=r"line \d+, is damaged"):
            read(folder)
    log.write_bytes(text)
    next((folder / "integers").iterdir()).write_bytes(b"")
    with pytest.raises(tw.InputError, match="is damaged"):
        private.private_files(read(folder), real.kernels["gather"])
    for marker, cause in (
        ('{"format": "tilewright-capture", "version": 2}', "Upgrade"),
        ("{", "dam"),
    ):
        (folder / "capture.json").write_text(marker)
        with pytest.raises(tw.InputError, match=cause):
            read(folder)
