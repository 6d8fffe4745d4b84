"""Reaches a store, directly or through a server, loading only what that way needs."""

import os
from typing import TYPE_CHECKING

from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_db.store import Store
    from tilewright_proto.remote import Remote


def check_one_place(db: object, server: object) -> None:
    if db and server:
        raise InputError("Give --db or --server, not both: a server has a store of its own.")


def connect(
    db: str | os.PathLike[str] | None, server: str | None, create: bool = False
) -> "Store | Remote":
    check_one_place(db, server)
    if server:
        from tilewright_proto.remote import Remote

        return Remote(server)
    from tilewright_db.database import Database
    from tilewright_db.store import Store

    return Store(Database(db, create=create))
