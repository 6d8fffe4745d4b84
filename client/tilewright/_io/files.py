"""The files behind the paths given: in folders, gzipped or zipped, each read as a stream."""

import copy
import gzip
import io
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tilewright_core.errors import InputError
from tilewright_core.files import read_past
from tilewright_core.progress import ignore
from tilewright_core.text import encoding_of

MAX_BYTES = 16 * 2**30
"""All of one import's files together, after decompression."""
MAX_RATIO = 500
"""Tables of measurements shrink some tens of times. Far more is a file made to fill the disk."""
MAX_FILES = 100_000
MAX_LINE_LENGTH = 2**20
HEAD_BYTES = 2**16
_ENCODING_BYTES = 8 * 2**20
"""How much of a file its encoding is judged by."""
_RATIO_FROM_BYTES = 16 * 2**20
_GZIP = b"\x1f\x8b"
_FIRST_IS_ARRAY = re.compile(rb"PK.{28}(node|edge|config)_[a-z_]+\.npy", re.DOTALL)
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)


class Meter:
    """Counts what has been read, for the limit and for showing progress."""

    def __init__(self, show: Callable[[str, int], None] = ignore, limit: int = 0) -> None:
        self.limit = limit or MAX_BYTES
        self.show, self.inflated, self.done = show, 0, 0
        """`done` is in bytes on disk, of the files that are finished."""


@dataclass(eq=False)
class File:
    """One file of an import, which may be gzipped or lie in an archive."""

    name: str
    """For messages: its path, and its name within an archive."""
    path: PurePosixPath
    """Its whole path with no `.gz`, which may lead into an archive."""
    size: int
    """On disk."""
    named: bool
    """Whether the user gave this very file, and not a folder or an archive that holds it."""
    _open: Callable[[ExitStack], tuple[IO[bytes], Callable[[], int]]]
    _meter: Meter
    _location: Path | None = None
    """None for a member of an archive."""

    @cached_property
    def start(self) -> bytes:
        """Its first 64 KiB, unpacked."""
        with self._bytes(Meter()) as stream:
            return stream.read(HEAD_BYTES)

    @cached_property
    def _encoding(self) -> str:
        with self._bytes(Meter()) as stream:
            return encoding_of(stream.read(_ENCODING_BYTES + 4), _ENCODING_BYTES)

    @cached_property
    def head(self) -> str:
        """Its first 64 KiB as text, to tell the format by; empty when it is not text."""
        text = self.start.decode(self._encoding, "replace")
        return "" if "\0" in text else text.replace("\r\n", "\n").replace("\r", "\n")

    def again(self) -> "File":
        """For a look ahead, which counts towards neither progress nor the import's limit."""
        other = copy.copy(self)
        other._meter = Meter(limit=self._meter.limit)
        return other

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A context manager that gives the path of the file, or of an unpacked copy."""
        if self._location:
            with self._location.open("rb") as probe:
                is_packed = probe.read(2) == _GZIP
            if not is_packed:
                yield self._location
                return
        with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
            unpacked = Path(folder, self.path.name)
            with self._bytes(self._meter) as stream, unpacked.open("wb") as target:
                shutil.copyfileobj(stream, target)
            yield unpacked

    def show_progress(self, share: float) -> None:
        """For such a reader, whose bytes are not counted."""
        self._meter.show(self.name, self._meter.done + int(share * self.size))

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """With any line ends made `\\n`."""
        with self._bytes(self._meter) as stream:
            try:
                yield io.TextIOWrapper(stream, self._encoding)
            except UnicodeError:
                raise InputError(
                    f"{self.name} is not text in one encoding, or is cut off. Save it as UTF-8."
                ) from None

    def lines(self) -> Iterator[str]:
        """Its decoded lines, with `\\n` for any line end."""
        with self.text() as text:
            while line := text.readline(MAX_LINE_LENGTH + 1):
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(f"{self.name} has a line of over {MAX_LINE_LENGTH >> 20} MiB.")
                yield line

    @contextmanager
    def _bytes(self, meter: Meter) -> Iterator[io.BufferedReader]:
        kind = "an archive"
        try:
            with ExitStack() as stack:
                stream, position = self._open(stack)
                if stream.peek(2).startswith(_GZIP):  # type: ignore[attr-defined]
                    kind = "a gzip file"
                    stream = stack.enter_context(gzip.open(stream))  # type: ignore[arg-type]
                yield io.BufferedReader(_Metered(self, stream, position, meter), 2**18)
        except _DAMAGE:
            raise InputError(f"{self.name} is {kind} that is cut off or damaged.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from None


class _Metered(io.RawIOBase):
    def __init__(self, file: File, stream: IO[bytes], position: Callable[[], int], meter: Meter):
        self._file, self._stream, self._position, self._meter = file, stream, position, meter
        self._read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, file, meter = self._stream.read(len(buffer)), self._file, self._meter
        self._read += len(data)
        meter.inflated += len(data)
        position = min(file.size, self._position())
        if self._read > max(_RATIO_FROM_BYTES, MAX_RATIO * position):
            raise InputError(f"{file.name} grows more than {MAX_RATIO} times when decompressed.")
        if meter.inflated > meter.limit:
            raise _too_much(file.name, meter.limit)
        meter.show(file.name, meter.done + position)
        buffer[: len(data)] = data
        return len(data)


def _too_much(name: str, limit: int) -> InputError:
    size = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    return InputError(f"{name} takes what has been read past the limit of {size}.")


def whole(path: Path, max_bytes: int) -> File:
    """One small file, read at once, so that it may be a pipe."""
    data = read_past(path.expanduser(), max_bytes)
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes >> 20} MiB.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", _GZIP)):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV.")
    return _in_memory(str(path), data)


def of_text(name: str, text: str) -> File:
    return _in_memory(name, text.encode("utf-8-sig"))


def _in_memory(name: str, data: bytes) -> File:
    def opened(stack: ExitStack) -> tuple[IO[bytes], Callable[[], int]]:
        stream = io.BufferedReader(io.BytesIO(data))
        return stream, stream.tell

    return File(name, PurePosixPath(name), len(data), True, opened, Meter())


def find(paths: Sequence[Path], meter: Meter) -> list[File]:
    found: list[File] = []
    for given in paths:
        try:
            for path in _walk(given.expanduser()):
                found += _files_in(path, path == given.expanduser(), meter)
                if len(found) > MAX_FILES:
                    raise InputError(f"One import takes at most {MAX_FILES:,} files.")
        except OSError as error:
            raise InputError(
                f"{error.filename or given} cannot be read: {error.strerror}."
            ) from None
    if sum(file.size for file in found) > meter.limit:
        raise _too_much(str(paths[-1]), meter.limit)
    return found


def _walk(path: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file or a folder; save a pipe's output first.")
        yield path
        return
    for folder, folders, names in os.walk(path, onerror=fail):
        folders[:] = sorted(filter(_is_shown, folders))
        files = (Path(folder, name) for name in sorted(filter(_is_shown, names)))
        yield from filter(Path.is_file, files)


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "~$")) and name != "__MACOSX"


def _files_in(path: Path, named: bool, meter: Meter) -> Iterator[File]:
    whole = PurePosixPath(os.path.abspath(path))
    with path.open("rb") as probe:
        start = probe.read(256)
    # NumPy's arrays come in a zip archive too, and make sense only together.
    is_arrays = path.suffix == ".npz" or _FIRST_IS_ARRAY.match(start)
    if is_arrays or not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):

        def plain(stack: ExitStack) -> tuple[IO[bytes], Callable[[], int]]:
            stream = stack.enter_context(path.open("rb"))
            return stream, stream.tell

        yield File(str(path), _unzipped(whole), path.stat().st_size, named, plain, meter, path)
        return
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError):
        raise InputError(f"{path} is an archive that is cut off or damaged.") from None
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    if any(member.filename == "[Content_Types].xml" for member in members):
        if named:
            raise InputError(f"{path} is a workbook; save it as CSV.")
        return
    if sum(member.file_size for member in members) > meter.limit:
        raise _too_much(str(path), meter.limit)
    for member in members:
        inner = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if not member.is_dir() and all(map(_is_shown, inner.parts)):
            name, opener = f"{path}/{inner}", _member(archive, member, path)
            where = _unzipped(whole.with_suffix("") / inner)
            yield File(name, where, member.compress_size, False, opener, meter)


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> Any:
    def inside(stack: ExitStack) -> tuple[IO[bytes], Callable[[], int]]:
        try:
            stream = stack.enter_context(archive.open(member))
        except (RuntimeError, NotImplementedError):
            raise InputError(
                f"{path} is encrypted, or packed in an unknown way; unpack it."
            ) from None
        return stream, lambda: stream.tell() * member.compress_size // max(1, member.file_size)

    return inside


def _unzipped(path: PurePosixPath) -> PurePosixPath:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path
