"""The main job from an installed package, outside the checkout."""

import json
import site
import subprocess
import sys
import sysconfig
import venv

import pytest

from support import ROOT


@pytest.mark.system
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_tunes(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    # Dependencies are borrowed. A folder added this way has its own .pth files ignored, so the
    # editable install of the checkout stays out of sight.
    packages = sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "env")})
    with open(f"{packages}/borrowed.pth", "w") as file:
        file.write("\n".join(site.getsitepackages()))

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    requirement = f"git+file://{ROOT}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", python, "install"]
    run(*pip, "--no-deps", "--no-build-isolation", "--ignore-installed", requirement)
    assert str(tmp_path) in run(python, "-c", "import tilewright_db; print(tilewright_db.__file__)")
    tune = ["tune", "smm", "--shape", "4x4x4", "--trials", "4", "--db", "a.db", "--json"]
    [answer] = json.loads(run(python.with_name("tilewright"), *tune, "--no-ray"))
    assert answer["confirmed"]
