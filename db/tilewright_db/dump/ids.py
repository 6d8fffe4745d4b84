"""Works out the id that each row of a dump has, or is to have, in the store."""

from typing import Any

import sqlalchemy as sa

from tilewright_db.dump import identity
from tilewright_db.dump.staging import STAGED
from tilewright_db.engine import postgresql, tables

_temporary = sa.MetaData()
IDS = {
    table: sa.Table(
        f"ids_of_{table.name}",
        _temporary,
        sa.Column("dumped", tables.Id, primary_key=True, autoincrement=False),
        sa.Column("stored", tables.Id),
        sa.Column("is_new", sa.Boolean),
        prefixes=["TEMPORARY"],
    )
    for table in STAGED
    if "id" in table.c
}


def match_all(connection: sa.Connection) -> None:
    _temporary.create_all(connection, checkfirst=False)
    for table in IDS:
        match(connection, table)


def translated(table: sa.Table) -> Any:
    """A query of the dump's rows with the store's ids, which are null where none is known yet.

    It also has `dumped`, the id in the dump, and `is_new`.
    """
    staged = STAGED[table]
    source: Any = staged
    columns: dict[str, Any] = {column.name: staged.c[column.name] for column in table.c}
    for name, parent in identity.links(table).items():
        ids = IDS[parent].alias()
        source, columns[name] = source.outerjoin(ids, ids.c.dumped == staged.c[name]), ids.c.stored
    if table in IDS:
        own = IDS[table]
        source = source.outerjoin(own, own.c.dumped == staged.c.id)
        columns |= {"id": own.c.stored, "dumped": staged.c.id, "is_new": own.c.is_new}
    return sa.select(*(column.label(name) for name, column in columns.items())).select_from(source)


def match(connection: sa.Connection, table: sa.Table) -> None:
    """Pairs the dump's rows with stored ones. Rows whose parents are new need no looking for."""
    connection.execute(sa.delete(IDS[table]))
    theirs, ours = translated(table), sa.select(table)
    for name, parent in identity.links(table).items():
        if name in identity.KEYS[table.name]:
            known = theirs.selected_columns[name].is_not(None)
            theirs = theirs.where(sa.or_(STAGED[table].c[name].is_(None), known))
            shared = table.c[name].in_(sa.select(IDS[parent].c.stored))
            ours = ours.where(sa.or_(table.c[name].is_(None), shared))

    def side(query: Any, id_name: str, is_stored: int) -> Any:
        c = query.subquery().c
        key = [part.label(f"key{i}") for i, part in enumerate(identity.key(table, c))]
        nth = sa.func.row_number().over(partition_by=key, order_by=c[id_name]).label("nth")
        return sa.select(c[id_name].label("id"), sa.literal(is_stored).label("side"), nth, *key)

    # Grouping, unlike a join, takes nulls as equal and needs no index.
    both = sa.union_all(side(theirs, "dumped", 0), side(ours, "id", 1)).subquery()
    pair = [sa.func.max(sa.case((both.c.side == number, both.c.id))) for number in (0, 1)]
    pairs = sa.select(*pair, sa.false()).group_by(*list(both.c)[2:]).having(sa.func.count() == 2)
    _record(connection, table, pairs)


def assign(connection: sa.Connection, table: sa.Table, behind: Any = None) -> None:
    """Gives ids to the rows that have none, in the dump's order. An empty table takes its ids.

    `behind` is a query of the dump's ids for rows that must come before every stored row. These
    get negative ids.
    """
    staged, is_sqlite = STAGED[table], connection.dialect.name == "sqlite"
    placed = sa.exists().where(IDS[table].c.dumped == staged.c.id)
    new = sa.select(staged.c.id).where(~placed).order_by(staged.c.id).subquery()
    low, high = (connection.scalar(sa.select(f(table.c.id))) for f in (sa.func.min, sa.func.max))
    if high is None:
        last = connection.scalar(sa.select(sa.func.max(staged.c.id))) or 0
        if is_sqlite or postgresql.reserve_ids(connection, table, last):
            _record(connection, table, sa.select(new.c.id, new.c.id.label("same"), sa.true()))
            return
    if behind is not None:
        early = behind.subquery().c[0]
        below = min(low or 0, 0) - sa.func.row_number().over(order_by=early.desc())
        _record(connection, table, sa.select(early, below, sa.true()))
    above = max(high or 0, 0) + sa.func.row_number().over(order_by=new.c.id)
    number = above if is_sqlite else sa.func.nextval(postgresql.sequence(table))
    _record(connection, table, sa.select(new.c.id, number, sa.true()))


def _record(connection: sa.Connection, table: sa.Table, rows: Any) -> None:
    connection.execute(sa.insert(IDS[table]).from_select(IDS[table].c.keys(), rows))
    if connection.dialect.name == "postgresql":
        postgresql.analyze(connection, IDS[table])
