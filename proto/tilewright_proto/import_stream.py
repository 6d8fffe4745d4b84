"""An import's rows as a stream of messages, and back."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row, checked_json
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto.convert import pack, unpack

_ROWS_AT_ONCE = 1000
_CHARACTERS_AT_ONCE = 2**19


def send(files: Iterable[Iterable[Row]], replace: bool = False) -> Iterator[pb.ImportBatch]:
    yield pb.ImportBatch(replace=replace)
    for number, file in enumerate(files):
        for origin, rows in groupby(file, lambda row: row.origin):
            while part := _part(rows):
                batch = pb.ImportBatch(file=number, origin=pack(pb.Origin, origin))
                for row in part:
                    batch.rows.add(**dict(zip(Row._fields[1:], row[1:], strict=True)))
                yield batch
    yield pb.ImportBatch(last=True)


def _part(rows: Iterator[Row]) -> list[Row]:
    """Fewer rows where configs are long, as a graph's layouts are: a message has a limit."""
    part, length = [], 0
    for row in islice(rows, _ROWS_AT_ONCE):
        part.append(row)
        if (length := length + len(row.config)) > _CHARACTERS_AT_ONCE:
            break
    return part


def receive(batches: Iterable[pb.ImportBatch]) -> tuple[Iterator[Iterator[Row]], bool]:
    """What `send` was given."""
    rest = iter(batches)
    first = next(rest, pb.ImportBatch())
    files = groupby(_until_last(chain([first], rest)), lambda batch: batch.file)
    return (chain.from_iterable(map(_rows, file)) for _, file in files), first.replace


def _until_last(batches: Iterable[pb.ImportBatch]) -> Iterator[pb.ImportBatch]:
    for batch in batches:
        if batch.rows:
            yield batch
        if batch.last:
            return
    raise InputError("The import ended before its last batch, so nothing was stored.")


def _rows(batch: pb.ImportBatch) -> Iterator[Row]:
    origin = unpack(Origin, batch.origin)
    for r in batch.rows:
        shape, config, samples = checked_json(r.shape), checked_json(r.config), tuple(r.samples_ns)
        time_ns = r.time_ns or None
        yield Row(
            origin,
            shape,
            config,
            time_ns,
            r.status,
            r.role,
            r.message,
            r.build_s,
            samples,
            r.details,
        )
