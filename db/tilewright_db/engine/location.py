"""Which store is meant. Apart from the rest, so that asking does not load SQLAlchemy."""

import os

from tilewright_core.files import data_folder

DB_VARIABLE = "TILEWRIGHT_DB"


def path_or_url(given: str | os.PathLike[str] | None) -> str:
    if named := given or os.environ.get(DB_VARIABLE):
        return os.fspath(named)
    return os.fspath(data_folder() / "tilewright.db")
