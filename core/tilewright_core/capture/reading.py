"""Merges the files of all of a program's processes into one `Capture`."""

import os
from pathlib import Path

from tilewright_core.capture import folder as layout
from tilewright_core.capture.kernels import Capture


def read(path: str | os.PathLike[str]) -> Capture:
    folder = Path(path).expanduser().absolute()
    layout.check(folder)
    return Capture(folder, ())
