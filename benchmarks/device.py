"""Holds Tilewright to its targets on the accelerator that is here, without Ray.

It ends within the time given, goes on past a step that fails or hangs, and writes each step's
output and figures as soon as it has them. It runs the code of the clone that it lies in, which need
not be installed.

modes       `cold` beside triton.testing.do_bench and `graph` beside do_bench_cudagraph, on six
            kernels of 3 us to 1.4 ms; `warm` and `graph-cold`, which Triton lacks, are recorded
matmul      `triton-matmul` beside torch.matmul, and at 4096x4096x4096 beside @triton.autotune
loop        capture, tune, export and run on a model layer, beside its libraries' own autotuning
resolution  up to 40 confirmations of a 2% lead at 5 us, and of equal kernels
commands    check; tune with --try, a baseline and no reference; bench, also with --profile
layer       Mixtral's 1.9 GB of weights, made on the device: a builder takes 1.5 GB at most
capture     a kernel that no CUDA graph can hold says why; a stream that skips a wait is refused
disturbed   timing beside a busy process is refused until that ends
jax         `--timing device` gives no more than the host's clock
pallas      `pallas-matmul` beside jnp.matmul, on a TPU
tests       the tests marked `device`
smm         the CUDA `smm` beside torch

A step that takes twice its share is ended; --only runs those that got no time. A figure is
`unsettled` if the autotuner's winner came from part of the space, or under 10 confirmations ran.
With --double the figures are marked `modelled`, go to build/double.json, and say nothing about a
device. It exits with status 1 if a target is missed.
"""

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PACKAGES = [str(path.parent.parent) for path in ROOT.glob("*/tilewright*/__init__.py")]
GPUS = ("cuda", "hip")
STEPS = {
    "modes": (GPUS, 20, "device_steps.py modes"),
    "matmul": (GPUS, 170, "triton_peers.py"),
    "loop": (GPUS, 270, "device_loop.py"),
    "resolution": (GPUS, 30, "device_steps.py resolution"),
    "commands": (GPUS, 55, "device_steps.py commands"),
    "layer": (GPUS, 25, "device_steps.py layer"),
    "capture": (GPUS, 20, "device_steps.py capture"),
    "disturbed": (GPUS, 15, "device_steps.py disturbed"),
    "jax": (GPUS, 30, "device_steps.py jax"),
    "pallas": (("tpu",), 180, "pallas_peers.py"),
    "tests": ((*GPUS, "tpu"), 170, None),
    "smm": (("cuda",), 30, "smm_cuda_peers.py 5x5x5 23x23x23"),
}
"""The most important first: the devices that each is for, the seconds meant for it, its script."""
OVERRUN = 2
"""A step may take this many times its seconds. Those after it then have less, or none."""
GRACE_S = 5
"""How long a step that is out of time has to stop its workers and write what it has."""
TOOLS = ["pytest", "pytest-timeout", "hypothesis"]
UNUSED = {"ray", "psycopg", "matplotlib", "pillow"}


def missing():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        one for name in ("triton", "cuda", "jax") for one in project["optional-dependencies"][name]
    ]
    names = {re.match(r"[\w.-]+", one)[0] for one in (*project["dependencies"], *extras, *TOOLS)}
    absent = [name for name in names - UNUSED if not any(metadata.distributions(name=name))]
    # Triton builds its launch stubs with it.
    return sorted(absent) + ["gcc"] * (not shutil.which("gcc"))


def run(command, seconds, log):
    started = time.monotonic()
    paths = os.pathsep.join(filter(None, [*PACKAGES, os.environ.get("PYTHONPATH")]))
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-u", *command],
            env=os.environ | {"PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = "failed" if process.wait(seconds) else "ok"
    except subprocess.TimeoutExpired:
        status = "timeout"
    finally:
        # Whatever a step left on the device would disturb the next one's times.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(GRACE_S)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    took_s = round(time.monotonic() - started, 1)
    return {"status": status, "seconds": took_s, "output": log.read_text(errors="replace")}


def run_tests(limit_s, report, double):
    # Other files may import what this host lacks.
    files = [path for path in ROOT.glob("tests/**/test_*.py") if "mark.device" in path.read_text()]
    options = ["-m", "device", "--continue-on-collection-errors", "-v", f"--junitxml={report}"]
    options += ["-k", "real and test_device_checking"] * double
    step = run(["-m", "pytest", *options, *sorted(files)], limit_s, report.with_suffix(".log"))
    with suppress(OSError, ElementTree.ParseError):
        cases = [case for case in ElementTree.parse(report).iter("testcase") if case.get("name")]
        tags = [{part.tag for part in case} for case in cases]
        failed = sum(bool(one & {"failure", "error"}) for one in tags)
        skipped = sum("skipped" in one for one in tags)
        passed = len(cases) - failed - skipped
        figure = {
            "name": "modelled: " * double + "device tests",
            "value": f"{passed} passed, {failed} failed, {skipped} skipped",
            "target": "none fails",
            "met": step["status"] == "ok" and passed > 0,
        }
        step["figures"] = [figure]
    return step


def run_step(name, left_s, folder, double):
    (_, seconds, script), figures = STEPS[name], folder / name
    if left_s <= 0:
        return {"status": "not run, for want of time", "seconds": 0.0, "output": ""}
    limit_s = left_s if double or not script else min(left_s, OVERRUN * seconds)
    if not script:
        return run_tests(limit_s, figures, double)
    file, *words = script.split()
    words += ["--seconds", str(min(seconds, 0.8 * left_s)), "--json", figures]
    step = run([HERE / file, *words], limit_s, figures.with_suffix(".log"))
    with suppress(OSError):
        step |= {key: json.loads(figures.read_text())[key] for key in ("figures", "details")}
    return step


def table(steps):
    yield from ("| figure | value | target | |", "|---|--:|---|---|")
    for name, step in steps.items():
        for one in step.get("figures", ()):
            value = f"{one['value']:.3f}" if isinstance(one["value"], float) else one["value"]
            open_verdict = "unsettled" if one["target"] else ""
            verdict = {True: "met", False: "MISSED", None: open_verdict}[one["met"]]
            yield f"| {one['name']} | {value} | {one['target']} | {verdict} |"
        if step["status"] != "ok":
            yield f"| the step {name} | {step['status']} | ok | MISSED |"


def show_the_double(folder):
    """NVML's stand-in is found as a process starts, so this one starts again."""
    sys.path.append(str(ROOT / "tests"))
    from support import gpu
    from support.gpu import nvml

    env = os.environ | nvml.environment(folder) | gpu.environment()
    env["CUDA_VISIBLE_DEVICES"] = nvml.uuid()
    return subprocess.call([sys.executable, *sys.argv], env=env)


def main(folder):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, help="by default build/device.json")
    parser.add_argument("--seconds", type=float, default=900)
    parser.add_argument("--only", nargs="+", choices=STEPS, metavar="STEP", help=", ".join(STEPS))
    parser.add_argument(
        "--double", action="store_true", help="rehearse at tiny sizes on the tests' model of a GPU"
    )
    options = parser.parse_args()
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be above zero")
    deadline = time.monotonic() + options.seconds - GRACE_S

    sys.path[:0] = PACKAGES
    if options.double and "NVML_DOUBLE" not in os.environ:
        return show_the_double(folder)
    absent = missing()
    print(f"Missing: {', '.join(absent) or 'nothing'}.", flush=True)
    try:
        from device_bench import DOUBLE

        from tilewright_worker.devices import accelerators
    except ModuleNotFoundError as error:
        return f"No device can be looked for without {error.name}."

    target = next((slot.target for slot in accelerators.slots()), None)
    if target is None:
        print("No GPU or TPU was found, so nothing was run and no figures were written.")
        return 0
    steps, double = {}, target.device == DOUBLE
    out = options.out or Path("build", "double.json" if double else "device.json")

    def save():
        found = {"version": 2, "target": vars(target), "modelled": double, "missing": absent}
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(json.dumps(found | {"steps": steps}, indent=2) + "\n")
        except OSError as error:
            sys.exit(f"{out} cannot be written: {error.strerror}.")

    save()
    for name in options.only or STEPS:
        # The double cannot launch CUDA C++.
        if target.kind in STEPS[name][0] and not (double and name == "smm"):
            steps[name] = step = run_step(name, deadline - time.monotonic(), folder, double)
            save()
            print(f"{name}: {step['status']}, {step['seconds']:.0f} s", flush=True)
            if step["status"] != "ok":
                print(step["output"][-1000:], flush=True)
    rows = list(table(steps))
    warning = ". It is a model, and these figures are no device's" * double
    print(f"\n{target.device}{warning}.\n", *rows, f"\nAll the output is in {out}.", sep="\n")
    return int(any(row.endswith("| MISSED |") for row in rows))


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(main(Path(scratch)))
    except KeyboardInterrupt:
        sys.exit(130)
