"""The files that a job's children need and that do not stay in the store: launches and integers."""

import hashlib
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

from tilewright_core.capture import folder as layout
from tilewright_core.capture.encoding import decode, encode
from tilewright_core.capture.kernels import Capture, Key, TritonKernel
from tilewright_core.errors import InputError
from tilewright_core.files import read_past
from tilewright_core.values import Shape, format_values


def private_files(capture: Capture, kernel: TritonKernel) -> dict[str, bytes]:
    files = {_key_path(key.shape): zlib.compress(encode(key), 1) for key in kernel.keys}
    for name in set().union(*(key.contents() for key in kernel.keys)):
        read_integers(capture.folder, name)  # Damage is better found here than on a worker.
        files[f"{layout.INTEGERS}/{name}"] = _packed(capture.folder, name)
    return files


def read_key(folder: Path, shape: Shape) -> Key:
    """`folder` holds the private files."""
    path = folder / _key_path(shape)
    if not path.is_file():
        raise InputError(f"The capture has no launches for the shape {format_values(shape):.200}.")
    try:
        key = decode(Key, json.loads(zlib.decompress(path.read_bytes())))
    except (ValueError, zlib.error) as error:
        raise InputError(f"The captured launches are damaged: {error}.") from None
    return replace(key, shape=dict(shape))


def read_integers(folder: Path, name: str) -> bytes:
    """The bytes that `Integers.contents` names. `folder` is a capture, or holds private files."""
    try:
        data = zlib.decompressobj().decompress(_packed(folder, name), layout.MAX_TENSOR_BYTES + 1)
    except zlib.error:
        data = b""
    if contents_name(data) != name:
        raise InputError(f"{folder / layout.INTEGERS / name} is damaged. Capture again.")
    return data


def contents_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _packed(folder: Path, name: str) -> bytes:
    if not re.fullmatch("[0-9a-f]{24}", name):
        raise InputError(f"The capture is damaged: {name!r:.60} names no kept integers.")
    return read_past(folder / layout.INTEGERS / name, 2 * layout.MAX_TENSOR_BYTES)


def _key_path(shape: Shape) -> str:
    return f"keys/{contents_name(str(shape.get('launches')).encode())}"
