"""The folders of TpuGraphs: `layout/xla/default/train/NAME.npz`, `tile/xla/valid/NAME.npz`."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_core.values import storable
from tilewright_model.graph.program import Graph

SUFFIXES = (".npz", ".pb", ".hlo", ".txt", ".mlir")
_PLACE = re.compile(
    r"(?:/(?P<collection>tile/[^/]+|layout/[^/]+/[^/]+))?/(?P<split>train|valid|test)$"
)
_FINGERPRINT = re.compile(r"_-?[0-9a-f]{10,16}$")
_TEXT_START = re.compile(rb"(\xef\xbb\xbf)?\s*(HloModule|module)\s")


def files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files, and those in the folders that may hold graphs, in sorted order and once each."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        listed = _walk(path) if path.is_dir() else [path]
        if not listed:
            raise InputError(f"{path} holds no graph file ({', '.join(SUFFIXES)}).")
        for file in listed:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def placed(graph: Graph, path: Path) -> Graph:
    """With what the path tells. The kernels of one program differ only in their names' endings."""
    place = _PLACE.search(Path(os.path.abspath(path)).parent.as_posix())
    collection, split = place.groups("") if place else ("", "")
    name = storable(graph.name)
    group = without_fingerprint(name) if path.suffix == ".npz" else graph.group
    return replace(
        graph,
        name=name,
        collection=storable(collection.replace("/", ":")),
        split=split,
        group=group,
    )


def without_fingerprint(name: str) -> str:
    return _FINGERPRINT.sub("", name)


def is_module_text(start: bytes) -> bool:
    return bool(_TEXT_START.match(start))


def _walk(folder: Path) -> list[Path]:
    found = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(_may_hold_graphs, found))


def _may_hold_graphs(path: Path) -> bool:
    is_profile = path.name.endswith(".xplane.pb")
    if path.suffix not in SUFFIXES or is_profile or not path.is_file():
        return False
    if path.suffix != ".txt":
        return True
    # XLA's dumps put HLO beside other reports, all as .txt.
    try:
        with path.open("rb") as file:
            return is_module_text(file.read(256))
    except OSError:
        return True  # Reading it will say what is wrong.
