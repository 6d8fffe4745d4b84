"""The names of stored kernels, for hints: quickly, quietly, and with no store created."""

import threading
from contextlib import closing, suppress
from pathlib import Path

from tilewright._workflows.connect import Db, chosen_server, connect
from tilewright_db.engine.location import path_or_url

_PATIENCE_S = 2.0
_RECENT_JOBS = 200


def kernel_names(db: Db, server: str | None) -> list[str]:
    """All those of a SQLite file. A shared store is asked only for those of its recent jobs."""
    names: list[str] = []

    def ask() -> None:
        # Whatever is wrong with the store, the command itself will say so.
        with suppress(Exception):
            if chosen_server(db, server) or "://" in path_or_url(db):
                with closing(connect(db, server)) as store:
                    names.extend(job.kernel for job in store.jobs(_RECENT_JOBS) if job.tried)
            else:
                names.extend(_names_in_file(Path(path_or_url(db))))

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_PATIENCE_S)
    return sorted(set(names))


def _names_in_file(path: Path) -> list[str]:
    import sqlite3

    # This mode creates no file. Read-only would too, but leaves the write-ahead log's behind.
    uri = f"{path.expanduser().absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, uri=True, timeout=0.2)) as connection:
        return [name for (name,) in connection.execute("SELECT DISTINCT kernel FROM best_configs")]
