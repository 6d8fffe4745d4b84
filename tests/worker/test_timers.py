"""The choice of a backend and a timing mode."""

from dataclasses import replace

import pytest

import tilewright as tw
from support.kernels.sleepy import sleepy
from tilewright_core.timing_modes import MODES
from tilewright_worker.backends import BACKENDS
from tilewright_worker.timers import TIMERS, timing_mode


def test_every_mode_has_a_timer_and_every_backend_a_mode():
    assert set(TIMERS) == set(MODES)
    assert set(BACKENDS) == {mode.backend for mode in MODES.values()}


@pytest.mark.parametrize(
    ("backend", "kind", "stored"),
    [
        ("", "cpu", "wall"),
        ("", "cuda", "events-cold-l2"),
        ("", "hip", "events-cold-l2"),
        ("jax", "cuda", "wall-awaited"),
        ("jax", "tpu", "wall-awaited"),
    ],
)
def test_modes_keep_the_names_that_results_are_stored_under(backend, kind, stored):
    assert timing_mode(replace(sleepy, backend=backend), tw.Target(kind)) == stored


@pytest.mark.parametrize("backend", ["torch", "gpu", ["jax"]])
def test_an_unknown_backend_is_refused_with_those_that_there_are(backend):
    with pytest.raises(tw.InputError, match="is not known; give 'jax', or leave it out"):
        timing_mode(replace(sleepy, backend=backend), tw.Target("cpu"))
