"""Every kind of fault once. `benchmarks/faults.py` is the long form."""

import sys

import pytest

from support import need
from support.postgres import programs
from system.faults.injuries import KINDS
from system.faults.run import Plan, run

ON_POSTGRESQL = [
    "Ray node killed",
    "failover, killed",
    "failover, frozen",
    "failover, frozen in a write",
    "worker paused",
    "database paused",
    "database away",
    "write failed",
    "report repeated",
    "report's reply lost",
    "lease's request repeated",
    "link silent",
    "link dead",
]
ON_SQLITE = [kind for kind in KINDS if kind not in ON_POSTGRESQL]
SHORT = [
    Plan("sqlite", dict.fromkeys(ON_SQLITE, 1), 2, ("exhaustive",), ("compiled",)),
    Plan("postgresql", dict.fromkeys(ON_POSTGRESQL, 1), 2, ("random",), ("known",)),
]


@pytest.mark.system
@pytest.mark.timeout(900)
@pytest.mark.skipif(sys.platform != "linux", reason="It reads other processes' sockets.")
def test_nothing_is_lost_or_doubled_under_every_kind_of_fault():
    need(programs(), "PostgreSQL's server")
    outcome = run(SHORT, seed=1)
    assert not outcome.wrong, f"The logs are in {outcome.folders}."
    assert {kind for hits in outcome.hits.values() for kind in hits} == set(
        KINDS
    ) - outcome.left_out
