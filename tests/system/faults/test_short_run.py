"""Every kind of fault once. `benchmarks/faults.py` is the long form."""

import sys

import pytest

from support import need
from support.postgres import programs
from system.faults.injuries import KINDS
from system.faults.run import Plan, run

ON_BOTH = ["database away", "write failed", "report repeated"]
ON_SQLITE = ["child killed", "worker killed", "link dead", "link reset", "lease's reply lost"]
SHORT = Plan(
    {
        "sqlite": dict.fromkeys(ON_BOTH + ON_SQLITE, 1),
        "postgresql": {kind: 1 for kind in KINDS if kind not in ON_SQLITE},
    },
    workers_each=1,
    shapes_each=1,
    strategies=("exhaustive", "random"),
)


@pytest.mark.system
@pytest.mark.timeout(900)
@pytest.mark.skipif(sys.platform != "linux", reason="It reads other processes' sockets.")
def test_nothing_is_lost_or_doubled_under_every_kind_of_fault():
    need(programs(), "PostgreSQL's server")
    outcome = run(SHORT, seed=1)
    assert not outcome.wrong, f"The logs are in {outcome.folder}."
    assert outcome.hits == SHORT.faults
