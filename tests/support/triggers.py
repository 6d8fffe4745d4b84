"""Makes a store refuse one kind of write."""

from contextlib import contextmanager

from support import query


@contextmanager
def refusing(db, action, table, words):
    """While it lasts, each INSERT or UPDATE of a row of the table fails with these words."""
    head = f"CREATE TRIGGER refuse BEFORE {action} ON {table} FOR EACH ROW"
    if "://" in str(db):
        body = f"$$ BEGIN RAISE EXCEPTION '{words}'; END $$ LANGUAGE plpgsql"
        query(db, f"CREATE OR REPLACE FUNCTION refuse() RETURNS trigger AS {body}")
        query(db, f"{head} EXECUTE FUNCTION refuse()")
        undo = f"DROP TRIGGER refuse ON {table}"
    else:
        query(db, f"{head} BEGIN SELECT RAISE(ABORT, '{words}'); END")
        undo = "DROP TRIGGER refuse"
    try:
        yield
    finally:
        query(db, undo)
