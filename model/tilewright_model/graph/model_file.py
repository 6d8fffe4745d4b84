"""The file of a trained graph model: named parts, each of JSON settings and arrays of numbers.

It is an uncompressed zip archive of `model.json` and one `PART/ARRAY.npy` for each array. Nothing
in it is code, and equal parts give equal bytes.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_core.files import replacing

FORMAT = "tilewright-graph-model"
VERSION = 1
MAX_BYTES = 256 << 20
_INDEX = "model.json"
_LEARNS_FROM = {
    "tile": "TpuGraphs tile files or a TuningData",
    "layout": "TpuGraphs layout files or a ModuleTuningData",
}
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True, eq=False)
class Part:
    settings: Mapping[str, Any]
    """Anything that JSON can hold."""
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Of booleans, integers or floats."""


@dataclass(frozen=True, eq=False)
class Model:
    parts: Mapping[str, Part]
    name: str = "The model"
    """What messages call it."""

    def part(self, name: str) -> Part:
        if name not in self.parts:
            raise InputError(
                f"{self.name} has no {name} part, only: {', '.join(self.parts) or 'none'}. "
                f"Train one with `tilewright graph train`, on {_LEARNS_FROM.get(name, 'its data')}."
            )
        return self.parts[name]


Source = Model | Path | str | bytes


def read(source: Source, name: str = "The model") -> Model:
    """`name` is what messages call a model that comes as bytes."""
    if isinstance(source, Model):
        return source
    if not isinstance(source, bytes):
        source, name = _contents(Path(source)), str(source)
    if len(source) > MAX_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB for a model.")
    if not source.startswith(b"PK\x03\x04"):
        raise _foreign(name)
    try:
        with zipfile.ZipFile(io.BytesIO(source)) as archive:
            return Model(_parts(archive, len(source), name), name)
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged or cut off ({error}). Copy or train it again."
        ) from None


def is_model(path: Path) -> bool:
    """Whether the file begins as a model does. It may still be damaged."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError:
        return False
    return start.startswith(b"PK") and _INDEX.encode() in start


def to_bytes(parts: Mapping[str, Part]) -> bytes:
    listed = {
        name: {"settings": dict(part.settings), "arrays": list(part.arrays)}
        for name, part in parts.items()
    }
    index = {"format": FORMAT, "version": VERSION, "parts": listed}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date.
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, indent=1, allow_nan=False))
        for name, part in parts.items():
            for key, array in part.arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}/{key}.npy"), "w") as entry:
                    np.save(entry, np.asarray(array, order="C"), allow_pickle=False)
    if buffer.tell() > MAX_BYTES:
        raise InputError(f"The model would be larger than the limit of {MAX_BYTES >> 20} MiB.")
    return buffer.getvalue()


def write(path: Path, parts: Mapping[str, Part]) -> None:
    """A reader sees the old file or the new one, never a part."""
    data, target = to_bytes(parts), path.expanduser()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} cannot be written: it is not a plain file.")
    try:
        with replacing(target) as file:
            file.write(data)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _contents(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise InputError(
                    f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a model."
                )
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _foreign(name: str) -> InputError:
    return InputError(f"{name} is not a graph model; `tilewright graph train` writes one.")


def _parts(archive: zipfile.ZipFile, size_bytes: int, name: str) -> dict[str, Part]:
    if _INDEX not in archive.namelist():
        raise _foreign(name)
    entries = archive.infolist()
    # So that what is read is never more than the file's own size.
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError("it was packed again with compression")
    if sum(entry.compress_size for entry in entries) > size_bytes:
        raise ValueError("its entries overlap")
    index = json.loads(archive.read(_INDEX))
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise _foreign(name)
    if index["version"] > VERSION:
        raise InputError(
            f"{name} has format version {index['version']}, and this Tilewright reads up to "
            f"{VERSION}. Upgrade Tilewright, or train the model again."
        )
    return {
        part: Part(
            dict(listed["settings"]),
            {key: _array(archive.read(f"{part}/{key}.npy")) for key in set(listed["arrays"])},
        )
        for part, listed in dict(index["parts"]).items()
    }


def _array(data: bytes) -> NDArray[Any]:
    """Unlike `np.load`, this allocates nothing on the word of a header."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or by_column:
        raise ValueError("an array holds something other than rows of numbers")
    if math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError("an array's size disagrees with its shape")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    return flat.reshape(shape).astype(dtype.newbyteorder("="))
