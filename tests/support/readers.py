"""Runs the import readers without a store."""

import json

import pytest

from support import ROOT
from tilewright._formats.base import detection
from tilewright._formats.base.reading import Options, Reading
from tilewright._io import files
from tilewright._workflows import filing

DATA = ROOT.parent / "shared" / "data"
real = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def saved(folder, content, name="file.csv"):
    content = json.dumps(content, indent=1) if isinstance(content, dict | list) else content
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(path):
    return files.find([path], files.Meter())[0]


def rows_of(*paths, **options):
    """The rows as the store would get them, and the `Reading`."""
    reading, meter = Reading(Options(**options)), files.Meter()
    assigned = detection.assign(files.find(paths, meter), reading)
    parts = filing.rows_by_file(assigned, reading, meter)
    return [row for part in parts for row in part], reading


def brief(rows):
    return [(json.loads(r.shape), json.loads(r.config), r.time_ns or r.status) for r in rows]
