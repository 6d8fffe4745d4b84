"""One process's files in a capture. Whatever is written survives `kill -9`, and nothing waits for
the program's end."""

import mmap
import os
import threading
import time
import zlib

from tilewright_core.capture import folder as layout
from tilewright_core.capture.encoding import encode
from tilewright_core.capture.private import contents_name


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self.lock = threading.RLock()
        self._name = f"{time.time_ns():x}-{os.getpid()}-{os.urandom(3).hex()}"
        self._slots: dict[int, tuple[memoryview, int]] = {}
        self._page = memoryview(b"")
        self._uncharged, self._part = 0, ""

    def count(self, id: int, calls: int = 1) -> None:
        with self.lock:
            page, at = self._slots.get(id) or self._new_slot(id)
            page[at] += calls

    def _new_slot(self, id: int) -> tuple[memoryview, int]:
        page_number, at = divmod(2 * len(self._slots), layout.PAGE_BYTES // 8)
        if at == 0:
            # Written first, since a full disk would be a SIGBUS in a mapping of a sparse file.
            file = self._open(f"{self._name}.counts", os.O_RDWR | os.O_CREAT)
            try:
                offset = page_number * layout.PAGE_BYTES
                if os.pwrite(file, bytes(layout.PAGE_BYTES), offset) < layout.PAGE_BYTES:
                    raise OSError("the disk is full")
                self._page = memoryview(mmap.mmap(file, layout.PAGE_BYTES, offset=offset)).cast("Q")
            finally:
                os.close(file)
        self._page[at] = id
        self._slots[id] = slot = self._page, at + 1
        return slot

    def write(self, record: object) -> None:
        line = encode(record) + b"\n"
        with self.lock:
            try:
                self._append(f"{self._name}{self._part}.log", line)
            except BaseException:
                self._part = f"_{time.time_ns():x}"  # Only a file's last line may be cut short.
                raise
            kib, self._uncharged = divmod(self._uncharged + len(line), 1024)
            if kib:
                self._append("log.used", bytes(kib))

    def is_full(self) -> bool:
        return self._used("log") >= layout.MAX_LOG_BYTES

    def keep(self, data: bytes) -> str:
        """Stores integers and returns their name, or nothing if the capture has no room left."""
        name = contents_name(data)
        path = os.path.join(layout.INTEGERS, name)
        if os.path.exists(os.path.join(self._folder, path)):
            return name
        packed, used = zlib.compress(data, 1), self._used("integers")
        # The last quarter is for small tensors, so that a few large ones cannot crowd them out.
        room = layout.MAX_INTEGER_BYTES * (4 if len(packed) < 16_384 else 3) // 4
        if used + len(packed) > room:
            return ""
        self._append("integers.used", bytes(4 * -(-len(packed) // 4096)))
        draft = f"{path}.{self._name}-{threading.get_ident()}"
        self._append(draft, packed)
        os.replace(os.path.join(self._folder, draft), os.path.join(self._folder, path))
        return name

    def _used(self, what: str) -> int:
        try:
            return 1024 * os.path.getsize(os.path.join(self._folder, f"{what}.used"))
        except FileNotFoundError:
            return 0

    def _append(self, name: str, data: bytes) -> None:
        # Opened each time, since a daemon closes files that it does not know.
        file = self._open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            while data:
                data = data[os.write(file, data) :]
        finally:
            os.close(file)

    def _open(self, name: str, flags: int) -> int:
        return os.open(os.path.join(self._folder, name), flags, 0o600)
