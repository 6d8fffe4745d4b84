"""Training programs, kept in a temporary file so that memory holds only a batch of them."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilewright_core.errors import InputError
from tilewright_model.graph.estimating.work import ROW, Work

_NO_ROWS, _NO_EDGES = np.zeros(0, ROW), np.zeros((0, 2), np.int32)


class DiskCache:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._index: list[tuple[int, int, Work]] = []
        self._hash = hashlib.sha256()
        self.sizes: list[int] = []
        """How many rows each has."""

    def close(self) -> None:
        self._file.close()

    @property
    def fingerprint(self) -> str:
        return self._hash.hexdigest()

    def append(self, work: Work) -> None:
        data = work.rows.tobytes() + work.edges.tobytes()
        self._index.append(
            (self._file.tell(), len(data), replace(work, rows=_NO_ROWS, edges=_NO_EDGES))
        )
        self.sizes.append(len(work.rows))
        self._hash.update(data + repr(work.time_ns).encode())
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()} cannot hold the training data: {error.strerror}. "
                "Set TMPDIR to a folder with room."
            ) from None

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, which: int) -> Work:
        (offset, length, work), rows = self._index[which], self.sizes[which]
        data = os.pread(self._file.fileno(), length, offset)
        edges = np.frombuffer(data[rows * ROW.itemsize :], np.int32).reshape(-1, 2)
        return replace(work, rows=np.frombuffer(data, ROW, rows), edges=edges)

    def __iter__(self) -> Iterator[Work]:
        return map(self.__getitem__, range(len(self)))
