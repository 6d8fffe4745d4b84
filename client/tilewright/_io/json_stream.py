"""Walks a JSON file member by member, so that memory does not grow with the file.

    with json_stream.walk(file) as cursor:
        for key in cursor.members():
            if key == "results":
                for line, item in cursor.items():
                    ...

Comments and a last comma are not JSON, but hand-edited files have them, so they are allowed. So
are Infinity and NaN, which Python writes.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from tilewright._io.files import File
from tilewright_core.errors import InputError

MAX_VALUE_LENGTH = 16 * 2**20
"""Of what one call of `value` returns."""
_AHEAD = 2**20
"""The text kept ready, and so the longest string or comment."""
_BLANK = re.compile(r"(?:[\s\x1a\ufeff]+|//[^\n]*|/\*.*?\*/)*+", re.S)
_LAST_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*+\\?|[\w.+-]*+)[\s\x1a]*')
_DECODE = json.JSONDecoder().raw_decode


class CutOff(InputError):
    """The file ends inside an array or an object."""

    between_members = False
    """Whether the object being walked had all of its last member."""


class Cursor:
    def __init__(self, name: str, text: IO[str]) -> None:
        self._name, self._text, self._buffer, self._ended = name, text, "", False
        self._at = self._dropped = self._counted = 0
        self._line = 1

    @property
    def line(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def where(self, line: int = 0) -> str:
        return f"{self._name}, line {line or self.line}"

    def peek(self) -> str:
        """The first character of what comes next; empty at the end of the file."""
        while True:
            if not self._ended and len(self._buffer) - self._at < _AHEAD:
                self._refill()
            blank = _BLANK.match(self._buffer, self._at)
            if not blank or blank.end() == self._at:
                return self._buffer[self._at : self._at + 1]
            self._at = blank.end()

    def _refill(self) -> None:
        more = self._text.read(_AHEAD)
        self._line, self._ended = self.line, len(more) < _AHEAD
        self._buffer, self._dropped = self._buffer[self._at :] + more, self._dropped + self._at
        self._at = self._counted = 0

    def value(self) -> Any:
        """The next value, whole."""
        self.peek()
        try:
            return self._value(self._dropped + self._at + MAX_VALUE_LENGTH)
        except RecursionError:
            raise InputError(
                f"{self._name} has a nesting too deep to read, at line {self.line}."
            ) from None

    def _value(self, limit: int) -> Any:
        first = self.peek()
        if self._dropped + self._at > limit:
            raise InputError(f"{self.where()}: a value is over {MAX_VALUE_LENGTH >> 20} MiB long.")
        try:
            value, self._at = _DECODE(self._buffer, self._at)
            return value
        except json.JSONDecodeError:
            pass  # Part by part, it may yet be read; if not, that finds the very place.
        except ValueError:
            raise InputError(f"{self.where()}: a number is too long to read.") from None
        if first == "{":
            return {key: self._value(limit) for key in self.members()}
        if first == "[":
            return [self._value(limit) for _ in self._parts("[]")]
        raise self._unexpected("a value")

    def members(self) -> Iterator[str]:
        """An object's keys. After each, read its value with any method, or leave it."""
        for _ in self._parts("{}"):
            if self.peek() != '"':
                raise self._unexpected("a name in double quotes")
            key = self.value()
            self._take(":")
            self.peek()
            start = self._dropped + self._at
            yield key
            if self._dropped + self._at == start:
                self.skip()

    def items(self) -> Iterator[tuple[int, Any]]:
        """An array's values, each with the line where it starts."""
        for _ in self._parts("[]"):
            yield self.line, self.value()

    def documents(self) -> Iterator[Any]:
        """Values up to the end of the file, as in JSON Lines."""
        while following := self.peek():
            if following == ",":
                self._at += 1
            else:
                yield self.value()

    def skip(self) -> None:
        """Passes over the next value, which may be a long array or object."""
        if (first := self.peek()) == "{":
            for _ in self.members():
                self.value()
        elif first == "[":
            for _ in self.items():
                pass
        else:
            self.value()

    def drop_the_rest(self) -> None:
        """After `CutOff`, for a reader that keeps what came before."""
        self._at = len(self._buffer)

    def _parts(self, brackets: str) -> Iterator[None]:
        self._take(brackets[0])
        while (following := self.peek()) and following != brackets[1]:
            yield
            if (following := self.peek()) == ",":
                self._at += 1
            elif following and following != brackets[1]:
                raise self._unexpected(f"a comma or {brackets[1]}")
        if not following:
            error = self._cut_off()
            error.between_members = True
            raise error
        self._at += 1

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._unexpected(mark)
        self._at += 1

    def _cut_off(self) -> CutOff:
        return CutOff(f"{self._name} is cut off, at line {self.line}.")

    def _unexpected(self, wanted: str) -> InputError:
        if self._ended and _LAST_TOKEN.fullmatch(self._buffer, self._at):
            return self._cut_off()
        found = self._buffer[self._at : self._at + 20].partition("\n")[0]
        return InputError(
            f"{self._name} is not JSON, at line {self.line}: expected {wanted}, found {found!r}."
        )


def load(file: File) -> Any:
    """A small document, whole."""
    with walk(file) as cursor:
        return cursor.value()


def beside(file: File, long: str, wanted: Collection[str]) -> dict[str, Any]:
    """The `wanted` members of a document, on whichever side of its `long` one they stand.

    A file that is cut off gives those that it has.
    """
    found: dict[str, Any] = {}
    with file.again().text() as text, suppress(CutOff):
        cursor = Cursor(file.name, text)
        for key in cursor.members():
            if key in wanted:
                found[key] = cursor.value()
            elif key == long and len(found) == len(wanted):
                break
    return found


@contextmanager
def walk(file: File) -> Iterator[Cursor]:
    """What follows the document is an error, so that a second one is never passed over."""
    with file.text() as text:
        cursor = Cursor(file.name, text)
        yield cursor
        if cursor.peek():
            raise InputError(f"{cursor.where()}: there is more after the end of the JSON.")
