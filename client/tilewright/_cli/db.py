"""`tilewright db`."""

from contextlib import closing

import typer

from tilewright._cli import options
from tilewright._cli.output import print_json

app = typer.Typer(help="Look after the store.", no_args_is_help=True)


@app.command()
def upgrade(db: options.Db = None, as_json: options.Json = False) -> None:
    """Create the store, or bring it to this release's schema."""
    from tilewright_db.database import Database
    from tilewright_db.schema import REVISIONS

    with closing(Database(db, upgrade=True)) as database:
        if as_json:
            print_json({"from": database.found_revision, "to": REVISIONS[-1]})
        else:
            print(f"{database.name} is at schema {REVISIONS[-1]}.")
