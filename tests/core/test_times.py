from types import SimpleNamespace

import pytest

from tilewright_core import times


def rows(*given):
    """Each is a config, a phase, and a time or the status of a failure; then, perhaps, a job."""
    for config, phase, outcome, *job in given:
        failed = isinstance(outcome, str)
        time_ns = None if failed else outcome
        status, paired_ns = outcome if failed else "ok", time_ns if phase == "search" else None
        yield (
            config,
            SimpleNamespace(
                job=job[0] if job else 1,
                phase=phase,
                status=status,
                median_ns=time_ns,
                paired_ns=paired_ns,
            ),
        )


def times_of(*given, **options):
    return {key: one.time_ns for key, one in times.by_config(rows(*given), **options).items()}


SEARCHED = (("a", "search", 100), ("b", "search", 50), ("a", "reference", 7), ("c", "search", 60))
CONFIRMED = (*SEARCHED, ("a", "confirm", 200), ("b", "confirm", 140), ("c", "confirm", 110))


def test_a_confirmation_outranks_a_search_on_the_searchs_scale():
    assert times_of(*CONFIRMED) == pytest.approx({"a": 100, "b": 70, "c": 55})
    assert times_of(*CONFIRMED, confirmations=False) == {"a": 100, "b": 50, "c": 60}


def test_only_the_last_confirmation_counts():
    later = (("c", "confirm", 30, 2), ("d", "confirm", 20, 2))
    assert times_of(*CONFIRMED, *later) == pytest.approx({"a": 100, "b": 50, "c": 60, "d": 40})


@pytest.mark.parametrize("confirmations", [False, True])
def test_a_later_failure_overrules_and_a_later_pass_clears_it(confirmations):
    failed = (*CONFIRMED, ("b", "confirm", "crash", 2))
    assert times_of(*failed, confirmations=confirmations)["b"] is None
    assert times_of(*failed, ("b", "confirm", 9, 3), confirmations=confirmations)["b"] == 50


def test_imported_repeats_give_their_median_unless_one_was_wrong():
    repeats = [("a", "imported", outcome) for outcome in (5, 9, "timeout", 6)]
    assert times_of(*repeats) == {"a": 6}
    assert times_of(("a", "imported", "wrong_result"), *repeats) == {"a": None}
