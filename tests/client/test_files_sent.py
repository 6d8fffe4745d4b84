"""Only the files that workers need leave a user's folder, and `tune` names them."""

import runpy

import pytest

from support import query
from tilewright._cli.main import app
from tilewright._workflows.kernel_source import KernelSource

SCRIPT = """
import tilewright as tw
from factors import TWO

@tw.kernel(space={"x": [0]}, default={"x": 0}, inputs=lambda shape, rng: rng.random(4),
           reference=lambda a: a + a)
def double(shape, config):
    return lambda a: TWO * a

if __name__ == "__main__":
    import account
    [answer] = tw.tune(double, {"n": 1}, server=account.SERVER, strategy="exhaustive")
"""


@pytest.fixture
def script(cluster, tmp_path, monkeypatch):
    (tmp_path / "factors.py").write_text("TWO = 2")
    (tmp_path / "account.py").write_text(f"SERVER, PASSWORD = {cluster.address!r}, 'swordfish'")
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "script.py"


def test_a_scripts_settings_stay_at_home(cluster, script, capsys):
    assert runpy.run_path(str(script), run_name="__main__")["answer"].config == {"x": 0}
    said = capsys.readouterr()
    assert "workers: script.py, factors.py (" in said.err and not said.out
    stored = query(cluster.db, "SELECT path FROM bundle_files ORDER BY position")
    assert [row["path"] for row in stored] == ["script.py", "factors.py"]


def test_the_command_names_the_files_too(cluster, script, capsys):
    words = ["tune", f"{script}:double", "--shape", "n=2", "--server", cluster.address, "--detach"]
    app(words, standalone_mode=False)
    assert "workers: script.py, factors.py (" in capsys.readouterr().err


def test_a_program_that_only_the_script_reads_stays_at_home(tmp_path):
    text = 'k = xla.from_hlo("a.txt")\nif __name__ == "__main__":\n    xla.from_hlo(sys.argv[1])'
    (tmp_path / "k.py").write_text(text + '\n    xla.from_hlo("b.txt")')
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("HloModule m")
    files = KernelSource.of(f"{tmp_path}/k.py:k").bundle.files
    assert [file.path for file in files] == ["k.py", "a.txt"]


def test_the_kernel_file_made_for_hlo_is_not_called_the_users(tmp_path):
    (tmp_path / "step.hlo").write_text("HloModule m")
    assert KernelSource.of(f"{tmp_path}/step.hlo").sent_note().endswith("workers: step.hlo")
