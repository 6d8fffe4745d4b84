"""Works out the id that each row of a dump has, or is to have, in the store."""

from typing import Any

import sqlalchemy as sa

from tilewright_core.trial import Phase
from tilewright_db.dump import identity
from tilewright_db.dump.pieces import Piece, within
from tilewright_db.dump.staging import STAGED
from tilewright_db.engine import postgresql, tables

_temporary = sa.MetaData()
IDS = {
    table: sa.Table(
        f"ids_of_{table.name}",
        _temporary,
        sa.Column("dumped", tables.Id, primary_key=True, autoincrement=False),
        sa.Column("stored", tables.Id, index=table is tables.problems),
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


def translated(table: sa.Table, *conditions: Any) -> Any:
    """A query of the dump's rows with the store's ids, which are null where none is known yet.

    It also has `dumped`, the id in the dump, and `is_new`. `conditions` are on the staged rows.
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
    labelled = (column.label(name) for name, column in columns.items())
    return sa.select(*labelled).select_from(source).where(*conditions)


def match(connection: sa.Connection, table: sa.Table) -> None:
    """Pairs the dump's rows with stored ones. Rows whose parents are new need no looking for."""
    stored = tables.every_row(table)
    theirs, ours = translated(table), sa.select(stored)
    for name, parent in identity.links(table).items():
        if name in identity.KEYS[table.name]:
            known = theirs.selected_columns[name].is_not(None)
            theirs = theirs.where(sa.or_(STAGED[table].c[name].is_(None), known))
            shared = stored.c[name].in_(sa.select(IDS[parent].c.stored))
            ours = ours.where(sa.or_(stored.c[name].is_(None), shared))

    def side(query: Any, id_name: str, is_stored: int) -> Any:
        c = query.subquery().c
        held = as_compared(c) if table is tables.measurements else c
        key = [part.label(f"key{i}") for i, part in enumerate(identity.key(table, held))]
        nth = sa.func.row_number().over(partition_by=key, order_by=c[id_name]).label("nth")
        return sa.select(c[id_name].label("id"), sa.literal(is_stored).label("side"), nth, *key)

    # Grouping, unlike a join, takes nulls as equal and needs no index.
    both = sa.union_all(side(theirs, "dumped", 0), side(ours, "id", 1)).subquery()
    pair = [sa.func.max(sa.case((both.c.side == number, both.c.id))) for number in (0, 1)]
    pairs = sa.select(*pair, sa.false()).group_by(*list(both.c)[2:]).having(sa.func.count() == 2)
    _record(connection, table, pairs)


def as_compared(row: Any) -> dict[str, Any]:
    """A measurement's columns, as far as they tell it from others.

    As in an import, imported rows that agree in their result are the same, whenever they came. But
    one that either side has replaced or retracted must not stand for its like from a later import,
    which would be lost with it. Every other imported row gets a null time.
    """
    replaced, ends = [], []
    for side in (sa.select, translated):
        gone, rule = (side(t).subquery().c for t in (tables.replaced_imports, tables.retractions))
        same = gone.problem_id == row.problem_id, gone.measured_at == row.measured_at
        replaced.append(sa.exists().where(*same))
        ends.append(sa.select(rule.kernel_id, rule.made_at))
    rule, problem = sa.union_all(*ends).subquery().c, tables.problems.c
    first_retraction = sa.select(sa.func.min(rule.made_at)).where(
        problem.id == row.problem_id,
        rule.kernel_id == problem.kernel_id,
        rule.made_at >= row.measured_at,
    )
    is_own = row.phase != Phase.IMPORTED
    is_exact = sa.or_(is_own, *replaced)
    at = sa.case((is_exact, row.measured_at), else_=first_retraction.scalar_subquery())
    return {**row, "measured_at": at, "samples_ns": sa.case((is_own, row.samples_ns))}


def match_again(connection: sa.Connection, table: sa.Table, piece: Piece) -> None:
    """Finds rows that have just been added, or that a coordinator had added, by a unique key."""
    connection.execute(sa.delete(IDS[table]).where(within(IDS[table].c.dumped, piece)))
    theirs = translated(table, within(STAGED[table].c.id, piece)).subquery().c
    same = [table.c[name] == theirs[name] for name in identity.KEYS[table.name]]
    _record(connection, table, sa.select(theirs.dumped, table.c.id, sa.false()).where(*same))


def may_keep(connection: sa.Connection, table: sa.Table) -> bool:
    """Whether the table is empty, and so takes the dump's own ids."""
    if _end(connection, table, sa.func.max) is not None:
        return False
    most = connection.scalar(sa.select(sa.func.max(STAGED[table].c.id))) or 0
    return connection.dialect.name == "sqlite" or postgresql.reserve_ids(connection, table, most)


def assign(connection: sa.Connection, table: sa.Table, piece: Piece, keep: bool) -> None:
    """Gives ids to the piece's rows that have none, in the dump's order."""
    staged, is_sqlite = STAGED[table].c, connection.dialect.name == "sqlite"
    placed = sa.exists().where(IDS[table].c.dumped == staged.id)
    new = (
        sa.select(staged.id).where(within(staged.id, piece), ~placed).order_by(staged.id).subquery()
    )
    high = last(connection, table)
    number: Any
    # Between two pieces, another writer may have taken the ids that were to be kept.
    if keep and (piece is None or not high or high < piece[0]):
        number = new.c.id.label("same")
    elif is_sqlite:
        number = high + sa.func.row_number().over(order_by=new.c.id)
    else:
        number = sa.func.nextval(postgresql.sequence(table))
    _record(connection, table, sa.select(new.c.id, number, sa.true()))


def put_behind(connection: sa.Connection, table: sa.Table, dumped: Any) -> None:
    """Gives negative ids to the rows that a query lists, so that they precede every stored row."""
    early, low = dumped.subquery().c[0], _end(connection, table, sa.func.min) or 0
    promised = sa.select(sa.func.coalesce(sa.func.min(IDS[table].c.stored), 0)).scalar_subquery()
    least = sa.case((promised < min(low, 0), promised), else_=min(low, 0))
    below = least - sa.func.row_number().over(order_by=early.desc())
    _record(connection, table, sa.select(early, below, sa.true()))


def last(connection: sa.Connection, table: sa.Table) -> int:
    return max(_end(connection, table, sa.func.max) or 0, 0)


def _end(connection: sa.Connection, table: sa.Table, which: Any) -> int | None:
    """The least or the greatest id in the store. A retracted measurement keeps its own."""
    parts = [table, tables.retracted] if table is tables.measurements else [table]
    ends = sa.union_all(*(sa.select(which(part.c.id).label("id")) for part in parts)).subquery()
    found: int | None = connection.scalar(sa.select(which(ends.c.id)))
    return found


def _record(connection: sa.Connection, table: sa.Table, rows: Any) -> None:
    connection.execute(sa.insert(IDS[table]).from_select(IDS[table].c.keys(), rows))
    if connection.dialect.name == "postgresql":
        postgresql.analyze(connection, IDS[table])
