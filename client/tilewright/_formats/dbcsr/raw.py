"""Reads DBCSR's raw training tables, one for each algorithm, a row at a time."""

import re
from collections.abc import Iterator
from operator import itemgetter

from tilewright._formats.base.reading import Reading
from tilewright._formats.dbcsr import gpus, kernels
from tilewright._formats.dbcsr.kernels import PARAMETERS, PERF, Sizes, Unreadable
from tilewright._io.files import File
from tilewright._io.headers import header_in
from tilewright._io.table import CsvTable, records
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row, to_json

_ALGORITHM = re.compile(rf"(?<![a-z])({'|'.join(PARAMETERS)})(?![a-z0-9])", re.I)
_NO_SPEED = {"", "-", "nan", "-nan", "inf", "-inf", "na", "n/a", "#n/a", "none", "null"}
_CACHED = 65_536


def is_header(names: list[str]) -> bool:
    """A log's line has these names too, but with their values between them."""
    words = set(map(_letters, names))
    return {"grouping", "minblocks"} <= words and not any(map(str.isdecimal, words))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _find(table: CsvTable, *spellings: str) -> int | None:
    """`Tile M` will do for `tile_m`."""
    wanted = set(map(_letters, spellings))
    found = next((name for name in table.names if _letters(name) in wanted), None)
    return table.find(found or spellings[0])


def _column(table: CsvTable, *spellings: str) -> int:
    found = _find(table, *spellings)
    return table.column(spellings[0]) if found is None else found


def recognises(file: File, reading: Reading) -> bool:
    head = file.head.lower()
    likely = "gflop" in head or file.path.name.startswith("raw_training_data")
    return likely and "grouping" in head and header_in(file, is_header) is not None


def rows(file: File, reading: Reading) -> Iterator[Row]:
    origin = gpus.origin_of(file, reading)
    named = _ALGORITHM.findall(file.path.name) or _ALGORITHM.findall(file.path.parent.name)
    for table in records(file, is_header, reading.skip):
        yield from _rows(table, origin, named[-1] if named else "", reading)


def _rows(table: CsvTable, origin: Origin, named: str, reading: Reading) -> Iterator[Row]:
    stated, perf = table.find("algorithm"), _column(table, PERF)
    if stated is None and not named:
        raise InputError(
            f"{table.where(table.line)}: only the file's name can tell the algorithm. Call it "
            f"raw_training_data_ALGORITHM.csv, with one of {', '.join(PARAMETERS)}."
        )
    shape = {name: table.column(name) for name in "mnk"}
    launch = _launch_columns(table)
    table.expect(perf, [], range(len(table.names)))
    shape_cells = itemgetter(*shape.values())
    config_cells = itemgetter(*launch.values(), *([] if stated is None else [stated]))
    configs: dict[tuple[str, ...], str] = {}
    last_shape = None
    sizes: Sizes = (0, 0, 0)

    def values(columns: dict[str, int]) -> dict[str, object]:
        return {name: table.value(cells[i], i, line) for name, i in columns.items()}

    for line, cells in table:
        try:
            if (key := shape_cells(cells)) != last_shape:
                last_shape, sizes = key, kernels.sizes_of(values(shape))
            if not (config := configs.get(key := config_cells(cells))):
                if len(configs) > _CACHED:
                    configs.clear()
                algorithm = named if stated is None else cells[stated]
                config = configs[key] = _config(algorithm, values(launch))
        except Unreadable as cause:
            raise InputError(f"{table.where(line)}: {cause}.") from None
        gflops = table.number(cells[perf], perf, line)
        if gflops is None and cells[perf].lower() not in _NO_SPEED:
            raise table.wrong(cells[perf], perf, line, "not a number")
        if time_ns := kernels.time_ns_of(sizes, gflops or 0.0):
            yield Row(origin, kernels.shape_json(sizes), config, time_ns)
        else:
            reading.skip("rows with no finite speed", table.where(line))


def _launch_columns(table: CsvTable) -> dict[str, int]:
    needed = {name: _column(table, name) for name in ("grouping", "minblocks")}
    needed["threads"] = _column(table, "threads", "threads_per_blk")
    others = {name: _find(table, name) for name in ("tile_m", "tile_n", "w", "v")}
    return needed | {name: i for name, i in others.items() if i is not None}


def _config(algorithm: str, values: dict[str, object]) -> str:
    config = kernels.config_of(kernels.algorithm_named(algorithm), values)
    for name, value in values.items():
        if name not in config and value != 0 and str(value).lower() not in _NO_SPEED:
            raise Unreadable(f"{name} is {value!r:.40}, but {config['algorithm']} has no {name}")
    return to_json(config)
