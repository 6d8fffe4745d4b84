"""The arrays of an npz file. Their sizes are known before any is unpacked, and none is a pickle."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.reading import limits

_CHUNK_BYTES = 2**22
_MAX_WHOLE_BYTES = 2**30
_MAX_HEADER_BYTES = 10_000
_STAND_INS = {
    "config_runtime": " For configs that were never timed, save zeros.",
    "config_runtime_normalizers": " For times that need no normalizing, save ones.",
}
# zipfile raises RuntimeError for encryption, and NumPy lets out what Python's parser raises.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)


class ForeignFileError(InputError):
    """An npz file whose arrays are not those of TpuGraphs."""


@contextmanager
def undamaged(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{what} is damaged or cut off ({error!s:.100}).") from None


@dataclass(frozen=True)
class Member:
    archive: zipfile.ZipFile
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool
    offset: int

    @classmethod
    def of(cls, archive: zipfile.ZipFile, name: str) -> "Member":
        try:
            info = archive.getinfo(f"{name}.npy")
        except KeyError:
            raise ForeignFileError(
                f"It has no `{name}`, which TpuGraphs files of its kind have."
                + _STAND_INS.get(name, "")
            ) from None
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks the other methods with no bound on memory.
            raise InputError(f"`{name}` is not compressed as NumPy does it.")
        with undamaged(f"`{name}`"), archive.open(info) as stream:
            shape, by_column, dtype = _header(stream)
            offset = stream.tell()
        if dtype.hasobject:
            raise InputError(f"`{name}` holds pickled objects, which are never loaded.")
        if dtype.kind not in "iuf":
            raise InputError(f"`{name}` holds {dtype!s:.40}, not numbers.")
        if (
            min(shape, default=0) < 0
            or offset + math.prod(shape) * dtype.itemsize != info.file_size
        ):
            raise InputError(f"`{name}` is damaged: its size does not fit its shape {shape!s:.60}.")
        return cls(archive, name, shape, dtype, by_column, offset)

    def expect(self, *shape: int | str) -> "Member":
        """A word in `shape` stands for any size."""
        if len(shape) != len(self.shape) or any(
            isinstance(wanted, int) and wanted != size
            for wanted, size in zip(shape, self.shape, strict=True)
        ):
            wanted = ", ".join(map(str, shape))
            raise ForeignFileError(
                f"`{self.name}` has the shape {self.shape}, where TpuGraphs has ({wanted})."
            )
        return self

    def whole(self) -> NDArray[Any]:
        size = math.prod(self.shape) * self.dtype.itemsize
        limits.at_most(size, _MAX_WHOLE_BYTES, f"bytes in `{self.name}`")
        with self._opened() as stream:
            flat = np.frombuffer(stream.read(size), self.dtype)
            return flat.reshape(self.shape, order="F" if self.by_column else "C")

    def indices(self, below: int) -> NDArray[np.int32]:
        values = self.whole()
        if not np.all((values >= 0) & (values < below) & (values == np.floor(values))):
            raise InputError(f"`{self.name}` has a value that is not one of 0 to {below - 1:,}.")
        return np.ascontiguousarray(values, np.int32)

    def chunks(self, rows: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """The given rows, which are in order, and their values, a few megabytes at a time."""
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if self.by_column or not row_bytes:
            yield rows, self.whole()[rows]
            return
        step = max(1, _CHUNK_BYTES // row_bytes)
        with self._opened() as stream:
            for start in range(0, int(rows.max(initial=-1)) + 1, step):
                count = min(step, self.shape[0] - start)
                flat = np.frombuffer(stream.read(count * row_bytes), self.dtype)
                wanted = rows[slice(*np.searchsorted(rows, (start, start + count)))]
                yield wanted, flat.reshape(count, *self.shape[1:])[wanted - start]

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with undamaged(f"`{self.name}`"), self.archive.open(f"{self.name}.npy") as stream:
            stream.read(self.offset)
            yield stream


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    # NumPy would unpack up to 4 GiB of header before it looks at the length.
    start = stream.tell()
    if int.from_bytes(stream.read(4), "little") > _MAX_HEADER_BYTES:
        raise ValueError("its header is too long")
    stream.seek(start)
    return np.lib.format.read_array_header_2_0(stream)
