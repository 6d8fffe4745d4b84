"""The runs in TpuGraphs' npz files and protos: a kernel for each kind, a shape for each graph."""

import math
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from tilewright._formats.base.format import Format
from tilewright._formats.base.reading import UNKNOWN_DEVICE, Reading
from tilewright._io.files import File
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row, to_json
from tilewright_core.trial import Status

if TYPE_CHECKING:
    from tilewright_model.graph.program import Configs, Graph

TOOL = "TpuGraphs"
_ROWS_BETWEEN_SIGNS = 1000


def recognises(file: File, reading: Reading) -> bool:
    # Every file of every import comes by here, and most have no need of protobuf.
    if file.path.suffix not in (".npz", ".pb") and not file.start.startswith((b"PK", b"\n")):
        return False
    from tilewright_model.graph.reading import looks_binary

    return looks_binary(file.start, file.path.suffix) and (
        file.named or file.path.suffix in (".npz", ".pb")
    )


def rows(file: File, reading: Reading) -> Iterator[Row]:
    from tilewright_model.graph.reading import ForeignFileError, may_hold_runs, read

    with file.on_disk() as path:
        if not (file.named or may_hold_runs(path)):
            reading.skip("files in no known format", file.name)
            return
        try:
            for graph in read(path):
                if graph.configs:
                    yield from _runs(graph, graph.configs, file, reading)
                else:
                    reading.skip("HLO modules with no measured runs", file.name)
        except InputError as error:
            message = str(error).replace(str(path), file.name, 1)
            if file.named or not isinstance(error, ForeignFileError):
                raise InputError(message) from None
            reading.skip("files that are off TpuGraphs' schema", message.rstrip("."))


def _runs(graph: "Graph", configs: "Configs", file: File, reading: Reading) -> Iterator[Row]:
    from tilewright_model.graph.reading.merging import FAILED
    from tilewright_model.graph.recorded import config_reader

    if not (len(configs.timed) or configs.failures):
        reading.skip("graphs whose times are withheld", file.name)
        return
    origin = Origin(f"tpugraphs_{configs.kind}", UNKNOWN_DEVICE, TOOL, "tpu")
    shape = to_json({"graph": graph.name})
    _check_name(graph, file, reading)
    config_of = config_reader(configs)
    text_of = lru_cache(maxsize=64)(lambda line: to_json(config_of(line)))
    times_ns = configs.run_times_ns.tolist()
    for run, (line, time_ns) in enumerate(zip(configs.rows.tolist(), times_ns, strict=True)):
        if run % _ROWS_BETWEEN_SIGNS == 0:
            file.show_progress(run / len(times_ns))
        if line >= 0 and run in configs.failed_runs:
            yield Row(origin, shape, text_of(line), status=Status.CRASH, message=FAILED)
        elif line >= 0 and not math.isnan(time_ns):
            yield Row(origin, shape, text_of(line), time_ns)
        else:
            reading.skip("runs with no time", f"{file.name}, {graph.name}, run {run}")


def _check_name(graph: "Graph", file: File, reading: Reading) -> None:
    """A graph's name is its shape, so two programs of one name would compete for one answer."""
    content = zlib.crc32(graph.opcodes.tobytes() + graph.features.tobytes())
    first, where = reading.graphs.setdefault(graph.name, (content, file.name))
    if first != content:
        raise InputError(
            f"{where} and {file.name} hold different graphs named {graph.name}. Import them one "
            "at a time, with a key that tells them apart, such as --shape version=2."
        )


FORMAT = Format("tpugraphs", recognise=recognises, read=rows, binary=True)
