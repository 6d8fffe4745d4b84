"""Reaches a store, directly or through a server, loading only what that way needs."""

import os

from tilewright_core.errors import InputError
from tilewright_core.store import Store
from tilewright_db.engine.location import DB_VARIABLE

SERVER_VARIABLE = "TILEWRIGHT_SERVER"

Db = str | os.PathLike[str] | None
"""A store's path or URL; None for the default one."""


def chosen_server(db: Db, server: str | None) -> str | None:
    """The server to use, if any. Either option overrides both variables."""
    if db and server:
        raise InputError("Give --db or --server, not both: a server has a store of its own.")
    if db or server:
        return server or None
    server = os.environ.get(SERVER_VARIABLE, "").strip()
    if server and os.environ.get(DB_VARIABLE):
        raise InputError(
            f"Both {DB_VARIABLE} and {SERVER_VARIABLE} are set. "
            "Unset one, or choose with --db or --server."
        )
    return server or None


def connect(db: Db, server: str | None, create: bool = False) -> Store:
    if server := chosen_server(db, server):
        from tilewright_proto.remote import Remote

        return Remote(server)
    from tilewright_db.engine.database import Database
    from tilewright_db.store import SqlStore

    return SqlStore(Database(db, create=create))
