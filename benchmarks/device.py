"""Runs the device tests and benchmarks on the accelerator that is here, without Ray.

It ends within the time given, and writes what it found after every step. It runs the code of the
clone that it lies in, which need not be installed.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
PACKAGES = [str(path.parent.parent) for path in HERE.parent.glob("*/tilewright*/__init__.py")]
BENCHMARKS = {
    "cuda": {"triton_peers": 2, "smm_cuda_peers": 1},
    "hip": {"triton_peers": 1},
    "tpu": {"pallas_peers": 1},
}
"""For each kind of device, its benchmarks and their shares of the time."""
TEST_TOOLS = {"pytest": "pytest", "pytest_timeout": "pytest-timeout", "hypothesis": "hypothesis"}
TESTS_SHARE = 0.3
OVERRUN = 0.85
"""A benchmark is told this share of its time, as it finishes what it has begun."""
GRACE_S = 5
"""How long a step that is out of time has to stop its workers and write what it has."""


def run(command, seconds):
    started = time.monotonic()
    paths = os.pathsep.join(filter(None, [*PACKAGES, os.environ.get("PYTHONPATH")]))
    process = subprocess.Popen(
        [sys.executable, *command], env=os.environ | {"PYTHONPATH": paths}, start_new_session=True
    )
    try:
        status = process.wait(seconds)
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
    return {"status": status, "seconds": round(time.monotonic() - started, 1)}


def run_tests(seconds, folder):
    if missing := [package for module, package in TEST_TOOLS.items() if not find_spec(module)]:
        return {"status": f"not run, for want of {', '.join(missing)}", "seconds": 0.0}
    report, tests = folder / "tests.xml", HERE.parent / "tests" / "worker"
    step = run(["-m", "pytest", "-m", "device", f"--junitxml={report}", tests], seconds)
    with suppress(OSError, ElementTree.ParseError):
        step["tests"] = {
            f"{case.get('classname')}::{case.get('name')}": next(
                (part.tag for part in case if part.tag in ("failure", "error", "skipped")), "passed"
            )
            for case in ElementTree.parse(report).iter("testcase")
            if case.get("name")
        }
    return step


def run_benchmark(name, seconds, folder):
    figures, told = folder / f"{name}.json", max(1, int(OVERRUN * seconds))
    step = run([HERE / f"{name}.py", "--seconds", str(told), "--json", figures], seconds)
    step["figures"] = None
    with suppress(OSError, ValueError):
        step["figures"] = json.loads(figures.read_text())
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("build/device.json"))
    parser.add_argument("--seconds", type=float, default=460)
    options = parser.parse_args()
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be above zero")
    deadline = time.monotonic() + options.seconds

    sys.path[:0] = PACKAGES
    from tilewright_worker.devices import accelerators

    target = next((slot.target for slot in accelerators.slots()), None)
    if target is None:
        print("No GPU or TPU was found, so nothing was run and no figures were written.")
        return
    steps = {}

    def save():
        found = {"version": 1, "target": vars(target), "steps": steps}
        try:
            options.out.parent.mkdir(parents=True, exist_ok=True)
            options.out.write_text(json.dumps(found, indent=2) + "\n")
        except OSError as error:
            sys.exit(f"{options.out} cannot be written: {error.strerror}.")

    save()
    with tempfile.TemporaryDirectory() as folder:
        steps["tests"] = run_tests(TESTS_SHARE * options.seconds, Path(folder))
        save()
        waiting = dict(BENCHMARKS[target.kind])
        for name, share in BENCHMARKS[target.kind].items():
            seconds = max(0, deadline - time.monotonic()) * share / sum(waiting.values())
            del waiting[name]
            steps[name] = run_benchmark(name, seconds, Path(folder))
            save()
    for name, step in steps.items():
        outcome = {0: "ok"}.get(status := step["status"], "failed")
        print(f"{name}: {status if isinstance(status, str) else outcome}, {step['seconds']:.0f} s")
    print(f"The figures are in {options.out}.")
    sys.exit(any(step["status"] for step in steps.values()))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
