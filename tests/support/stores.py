"""Spares the tests what a program pays once, and they would pay for each of their many stores."""

from contextlib import contextmanager
from unittest import mock

import sqlalchemy as sa
from sqlalchemy.util import LRUCache

from tilewright_db.engine import database, schema

_upgrade, _sqlite_engine, _create_engine = schema.upgrade, database._sqlite_engine, sa.create_engine
_empty_store = []


class _SharedStatements(LRUCache):
    """SQLAlchemy files a compiled statement under its engine's own instance of the dialect."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((key[0].name, *key[1:]), value)


_statements = _SharedStatements(5000)


def _engine_that_shares(url, **options):
    return _create_engine(url, execution_options={"compiled_cache": _statements}, **options)


def _unflushed_engine(url):
    engine = _sqlite_engine(url)
    sa.event.listen(engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = OFF"))
    return engine


def _upgrade_as_before(connection):
    if connection.dialect.name != "sqlite" or sa.inspect(connection).get_table_names():
        _upgrade(connection)
    elif _empty_store:
        for statement in _empty_store:
            connection.exec_driver_sql(statement)
    else:
        _upgrade(connection)
        lines = connection.connection.driver_connection.iterdump()
        _empty_store.extend([line for line in lines if not line.startswith(("BEGIN", "COMMIT"))])


@contextmanager
def shortcuts():
    """Stores share compiled statements. SQLite's repeat the first one's schema, and never flush."""
    with (
        mock.patch.object(sa, "create_engine", _engine_that_shares),
        mock.patch.object(database, "_sqlite_engine", _unflushed_engine),
        mock.patch.object(schema, "upgrade", _upgrade_as_before),
    ):
        yield
