"""Reads a store's records, which come a page at a time."""

from dataclasses import replace

from tilewright_core.answer import Query
from tilewright_core.record import Record, RecordQuery, Records, Result
from tilewright_core.store import Store


def records_of(store: Store, query: Query, samples: bool = False) -> Records:
    """All the pages, with each record whole."""
    records: dict[int, tuple[Record, list[Result]]] = {}
    page = ""
    while True:
        found = store.records(RecordQuery(query, samples, page))
        for record in found.records:
            records.setdefault(record.number, (record, []))[1].extend(record.results)
        if not (page := found.next_page):
            break
    whole = (replace(record, results=tuple(rows)) for record, rows in records.values())
    return Records(tuple(whole), found.notes)
