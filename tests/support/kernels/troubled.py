"""Kernels that meet their host's trouble. In each, x=3 is the fastest."""

import ctypes
import errno
import os
import subprocess
import time
from pathlib import Path

import tilewright as tw


def declare(function):
    return tw.kernel(
        space={"x": range(1, 9)},
        default={"x": 1},
        constraints=["x <= n"],
        shape_defaults={"n": 4},
        inputs=lambda shape, rng: rng.standard_normal(4),
        reference=lambda a: a + 1,
    )(function)


def napping(config):
    def run(a):
        if config["x"] != 3:
            time.sleep(0.001)
        return a + 1

    return run


@declare
def needs(shape, config):
    """x=3 needs something that the host lacks, unless HAS_IT is set or the file `fixed` exists."""
    what = shape["what"]
    if config["x"] != 3 or os.environ.get("HAS_IT") or Path(shape.get("fixed", "/none")).exists():
        pass
    elif what == "module":
        import absent_module  # noqa: F401
    elif what == "library":
        ctypes.CDLL("libabsent.so")
    elif what == "program":
        subprocess.run(["absent-program"])
    elif what == "header":
        tw.compile_c("#include <absent.h>")
    elif what == "linked":
        tw.compile_c("void f(void) {}", flags=["-labsent"])
    elif what == "compiler":
        os.environ["CC"] = "absent-cc"
        try:
            tw.compile_c("void f(void) {}")
        finally:
            del os.environ["CC"]
    elif what == "room":
        Path("/dev/full").write_text("x")
    return napping(config)


@declare
def runs_short(shape, config):
    """Each line of the file `left` is one more build, other than the default's, that fails."""
    left = Path(shape["left"])
    if config["x"] > 1 and (lines := left.read_text().splitlines()):
        left.write_text("\n".join(lines[1:]))
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    return napping(config)


@declare
def waits(shape, config):
    """The first build of x=3 says so, and waits for the gate. Each build writes a file."""
    gate = Path(shape["gate"])
    if config["x"] == 3 and not gate.exists():
        gate.with_suffix(".reached").touch()
        while not gate.exists():
            time.sleep(0.01)
    # As with a compiler, nothing in the failure says that the disk was the cause.
    if subprocess.run(["sh", "-c", 'echo built > "$TMPDIR/$$"'], capture_output=True).returncode:
        raise ValueError("the tool failed")
    return napping(config)
