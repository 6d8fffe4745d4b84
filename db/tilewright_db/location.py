"""Which store is meant. Apart from the rest, so that asking does not load SQLAlchemy."""

import os

DB_VARIABLE = "TILEWRIGHT_DB"


def path_or_url(given: str | os.PathLike[str] | None) -> str:
    if named := given or os.environ.get(DB_VARIABLE):
        return os.fspath(named)
    import platformdirs

    return os.fspath(platformdirs.user_data_path("tilewright") / "tilewright.db")
