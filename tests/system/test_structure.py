"""Rules that hold across the whole source. It is read, and never imported."""

import ast
import graphlib
import tomllib
from collections import defaultdict

import grimp
import pytest

from support import ROOT

BUILD = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
PACKAGES = [ROOT / folder for folder in BUILD["targets"]["wheel"]["packages"]]


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in (path for package in PACKAGES for path in package.rglob("*.py")):
        if "_pb2" not in path.name:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert "Coordinator" in places
    shared = [f"{name}: {', '.join(found)}" for name, found in places.items() if len(found) > 1]
    assert not shared, "\n".join(sorted(shared))


def test_no_import_runs_in_a_circle():
    """Imports inside functions count, and so do those that serve only annotations."""
    graph = grimp.build_graph(*(package.name for package in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["tilewright.__main__"], "Its one import is inside a function."
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)
