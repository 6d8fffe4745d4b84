"""What the benchmarks of a GPU or TPU share: options, the device, and figures with targets."""

import argparse
import json
import math
import operator
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import tilewright as tw
from tilewright_worker.devices import accelerators

DOUBLE = "Tilewright Test GPU"
_TESTS = {"at least": operator.ge, "at most": operator.le}


class DeviceBench:
    def __init__(self, options, slot, folder):
        self.options, self.slot, self.target, self.folder = options, slot, slot.target, folder
        self.modelled = self.target.device == DOUBLE
        self._deadline = time.monotonic() + options.seconds
        self._figures, self._details = [], []

    @property
    def left_s(self):
        return self._deadline - time.monotonic()

    def size(self, real, tiny):
        """The tests' double interprets its kernels, so it gets tiny ones."""
        return tiny if self.modelled else real

    def tune(self, kernel, shapes, **options):
        options = {"device": self.target.device, "db": self.folder / "results.db"} | options
        return tw.tune(kernel, shapes, ray=False, workers=1, **options)

    def results(self):
        return tw.results(db=self.folder / "results.db")

    def figure(self, name, value, test=None, *bounds, settled=True):
        """`test` is `at least`, `at most` or `between`. One that is not `settled` is not judged."""
        met = None
        if test and settled:
            met = (
                bounds[0] <= value <= bounds[1]
                if test == "between"
                else _TESTS[test](value, *bounds)
            )
        target = f"{test} {' and '.join(map(str, bounds))}" if test else ""
        self._add(name, value, target, met)

    def holds(self, name, condition):
        self._add(name, "yes" if condition else "no", "yes", bool(condition))

    def detail(self, **values):
        self._details.append(values)
        self._tell(json.dumps(values, default=str))

    def _add(self, name, value, target, met):
        name = f"modelled: {name}" if self.modelled else name
        self._figures.append({"name": name, "value": value, "target": target, "met": met})
        self._tell(f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}")

    def _tell(self, line):
        """Saves each time, since the script may be cut short."""
        print(line, flush=True)
        if path := self.options.json:
            about = {"device": self.target.device, "toolchain": self.target.toolchain}
            found = {"modelled": self.modelled, "figures": self._figures, "details": self._details}
            path.parent.mkdir(parents=True, exist_ok=True)
            new = path.with_name(f"{path.name}.new")
            new.write_text(json.dumps(about | found, indent=2, default=str) + "\n")
            new.replace(path)


def parser(description, seconds):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--seconds", type=float, default=seconds, help="about how long to take")
    made.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    return made


@contextmanager
def opened(parser, *kinds):
    """The first device of these kinds. If it is a GPU, this process sees no other."""
    options = parser.parse_args()
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be above zero")
    slot = next((slot for slot in accelerators.slots() if slot.target.kind in kinds), None)
    if slot is None:
        sys.exit(f"This benchmark needs a {' or '.join(kinds)} device, and found none.")
    if slot.target.kind == "cuda":
        os.environ.update(slot.environment)
    print(f"{slot.target.device}; {slot.target.toolchain}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # An empty cache, so that everyone pays for their own compiling.
        os.environ["TRITON_CACHE_DIR"] = str(Path(folder, "triton"))
        try:
            yield DeviceBench(options, slot, Path(folder))
        except tw.TilewrightError as error:
            sys.exit(str(error))
