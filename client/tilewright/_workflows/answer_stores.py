"""Remembers which store gave an answer, for `tilewright.triton.configs` to ask it for more."""

import os
from collections.abc import Iterable
from typing import TypeVar

from tilewright._workflows.connect import chosen_server
from tilewright_core.answer import Answer
from tilewright_db.engine.location import path_or_url

A = TypeVar("A", bound=Answer)

_LOCATION = "_store_location"


def located(answers: Iterable[A], db: str | os.PathLike[str] | None, server: str | None) -> list[A]:
    """Notes on each answer which store it is from. That is no field, so it is never written out."""
    if not (server := chosen_server(db, server)):
        db = path_or_url(db)
        db = db if "://" in db else os.path.abspath(os.path.expanduser(db))
    listed = list(answers)
    for answer in listed:
        vars(answer)[_LOCATION] = (None, server) if server else (db, None)
    return listed


def stores_of(answers: Iterable[Answer]) -> set[tuple[str | None, str | None]]:
    """Each as a `db` and a `server`. Both are None, the default store, for an unmarked answer."""
    return {vars(answer).get(_LOCATION, (None, None)) for answer in answers}
