"""The environment in which every new Python calls us as it starts, through `site/`."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

_SITE = str(Path(__file__).with_name("site"))
_PACKAGES = ("", "_core", "_worker", "_proto", "_db", "_model", "_server")


def start_up_variables(calls: Sequence[str]) -> dict[str, str]:
    """Each call is `module:function`, and follows those of any command around this process."""
    specs = (importlib.util.find_spec(f"tilewright{suffix}") for suffix in _PACKAGES)
    folders = [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    outer = os.environ.get("_TILEWRIGHT_CALLS", "").split()
    paths = given.split(os.pathsep) if (given := os.environ.get("PYTHONPATH")) else []
    return {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([_SITE, *paths])),
        "_TILEWRIGHT_FOLDERS": os.pathsep.join(dict.fromkeys(folders)),
        "_TILEWRIGHT_CALLS": " ".join(dict.fromkeys([*outer, *calls])),
    }
