"""What makes PostgreSQL behave as the rest of the store expects."""

import json
import re
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from tilewright_core.errors import InputError
from tilewright_core.values import canonical

_MIGRATION_LOCK = 0x74696C65
_TEXT_OR_LARGE_FLOAT = re.compile(r'"(?:\\.|[^"\\])*"|(\d[\d.]*e\+\d+)')
# A server that vanishes with its machine says nothing, and must not hold a thread for long.
_CONNECTION = {
    "application_name": "tilewright",
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}


def engines(url: sa.URL) -> tuple[sa.Engine, sa.Engine]:
    """One for writing, and one whose transactions each read a snapshot."""
    settings = {
        "json_serializer": _dumps,
        "json_deserializer": _loads,
        "connect_args": {k: v for k, v in _CONNECTION.items() if k not in url.query},
    }
    try:
        writer = sa.create_engine(url, pool_size=1, isolation_level="READ COMMITTED", **settings)
        reader = sa.create_engine(url, pool_size=4, isolation_level="REPEATABLE READ", **settings)
    except ImportError:
        raise InputError("PostgreSQL needs a driver: pip install 'psycopg[binary]'") from None

    @sa.event.listens_for(writer, "connect")
    def configure(connection: Any, _: object) -> None:
        # A process writes on one connection at a time, so a long wait here would stop it whole.
        connection.execute("SET lock_timeout = '5s'")
        connection.commit()

    return writer, reader


def lock_for_migration(connection: sa.Connection) -> None:
    connection.exec_driver_sql("SET LOCAL lock_timeout = '10min'")
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def _dumps(data: object) -> str:
    """jsonb would give 1e+20 back as an integer, which is another config."""
    if "e+" not in (text := canonical(data)):
        return text
    return _TEXT_OR_LARGE_FLOAT.sub(lambda m: f"{Decimal(m[1]):.1f}" if m[1] else m[0], text)


# jsonb puts shorter keys first.
_decode = json.JSONDecoder(object_pairs_hook=lambda pairs: dict(sorted(pairs))).decode


def _loads(text: str | bytes) -> Any:
    return _decode(text if isinstance(text, str) else text.decode())
