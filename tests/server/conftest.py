from contextlib import closing

import pytest

from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator


def migrate(store):
    Database(store).close()


@pytest.fixture
def store(filled_store):
    return filled_store(migrate)


@pytest.fixture
def coordinator(store):
    with closing(Coordinator(Database(store))) as running:
        yield running


@pytest.fixture
def alone(tmp_path):
    """For what no database does differently."""
    with closing(Coordinator(Database(tmp_path / "store.db"))) as running:
        yield running
