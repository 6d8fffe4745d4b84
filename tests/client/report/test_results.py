import json
from contextlib import closing

import pytest

import tilewright as tw
from support import query
from tilewright_core.answer import Query
from tilewright_core.record import RecordQuery
from tilewright_db.engine.database import Database
from tilewright_db.results import records
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.service import Server


def test_the_rows_are_the_views_however_they_are_paged_or_fetched(store, tuner, monkeypatch):
    tuner(store, trials=6, strategy="random")
    rows = tw.results("fake", db=store)
    stored = query(store, "SELECT * FROM results ORDER BY id")
    assert rows[0].keys() == stored[0].keys() | {"origin", "predicted_ns"}
    for row, expected in zip(sorted(rows, key=lambda row: row["id"]), stored, strict=True):
        expected |= {
            key: json.loads(expected[key]) for key in ("shape", "config", "samples_ns", "libraries")
        }
        if not isinstance(expected["measured_at"], str):
            del expected["measured_at"]
        assert {key: row[key] for key in expected} == expected
    assert {row["origin"] for row in rows} == {"default", "random", None}

    with closing(Server(Coordinator(Database(store)), "127.0.0.1:0")) as server:
        for limit, size in (("PAGE_ROWS", 7), ("_PAGE_RECORDS", 1), ("_PAGE_CHARACTERS", 300)):
            with monkeypatch.context() as patch:
                patch.setattr(records, limit, size)
                assert server.coordinator.store.records(RecordQuery(Query())).next_page
                assert tw.results(server=server.address) == rows
        with pytest.raises(tw.InputError, match="not a page"):
            server.coordinator.store.records(RecordQuery(Query(), page="1:" + "9" * 30))


def test_rows_are_chosen_by_job_shape_and_device(store, tuner):
    tuner(store, trials=3, strategy="random")
    tuner(store, trials=5, strategy="random", shapes=[(8, 4)])
    tuner(store, "Other CPU", trials=2, strategy="random", shapes=[(8, 4)])

    def searched(*arguments, **options):
        rows = tw.results(*arguments, db=store, **options)
        return [row["job"] for row in rows if row["phase"] == "search"]

    assert searched(job=1) == [1] * 9
    assert searched(job=2) == [1, 1, 1, 2, 2]
    assert searched("fake", "8x4x4") == [1, 1, 1, 2, 2, 3, 3]
    assert searched("fake", device="other") == [3, 3]
    with pytest.warns(UserWarning, match="Did you mean 'fake'"):
        assert searched("fkae") == []
    with pytest.warns(UserWarning, match="no results for m=9"):
        assert searched("fake", "9x9x9") == []
    with pytest.raises(tw.InputError, match="no job 9"):
        searched(job=9)
