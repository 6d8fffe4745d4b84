"""What is public changes only on purpose."""

import difflib

import pytest

from system.public_surface import LISTING, listing


def test_the_public_surface_is_the_listed_one():
    pytest.importorskip("jax")
    lines = difflib.ndiff(LISTING.read_text().splitlines(), listing().splitlines())
    changes = "\n".join(line for line in lines if line.startswith(("-", "+")))
    assert not changes, (
        "Put back whatever was removed, renamed or reordered: programs rely on it. "
        f"To list an addition, run `python tests/system/public_surface.py`.\n{changes}"
    )
