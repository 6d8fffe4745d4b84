"""The lexical side of HLO text: names, shapes, and values whose brackets must pair up."""

import re
from functools import lru_cache

from tilewright_core.errors import InputError
from tilewright_model.graph.reading import limits, shapes
from tilewright_proto.hlo_pb2 import ShapeProto

# Every repeat is possessive, so that no text makes a pattern backtrack.
STRING = r'"(?:[^"\\]++|\\.)*+"'
NAME = r"%?+([\w.\-]++)"
_STRING_OR_COMMENT = re.compile(rf'({STRING}|".*+)|/\*.*?(?:\*/|\Z)|//[^\n]*+', re.DOTALL)
_STRING = re.compile(STRING, re.DOTALL)
_SPACE = re.compile(r"\s*+")
_ARRAY = re.compile(
    r"\s*+([a-z][a-z0-9]*+)\[([^\[\]]*+)\]"
    r"(?:[ \t]*+\{([\d, ]*+)(?::(?:[^{}]++|\{[^{}]*+\})*+)?\})?"
)
_TUPLE = re.compile(r"\s*+b?\(")
_INSIDE = re.compile(rf'(?:[^"(){{}}\[\]]++|{STRING})*+', re.DOTALL)
# A value may hold spaces, as `s32[] 1` does. It ends with its line, or where something else begins.
_GAP = r"[ \t]++(?![,}\n]|\Z|ROOT\b|ENTRY\b|%?+[\w.\-]++[ \t]*+[={(])"
_OUTSIDE = re.compile(rf'(?:[^"(){{}}\[\],\s]++|{STRING}|{_GAP})*+', re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Scanner:
    def __init__(self, text: str) -> None:
        has_comments = "/*" in text or "//" in text
        self.text = _STRING_OR_COMMENT.sub(_uncommented, text) if has_comments else text
        self.at = 0

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        raise self.error(what)

    def peek(self) -> str:
        """The next character that is not a space; nothing at the end."""
        self.take(_SPACE)
        return self.text[self.at : self.at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self.at += found
        return found

    def expect(self, character: str) -> None:
        if not self.skip(character):
            raise self.error(f"`{character}`")

    def error(self, expected: str) -> InputError:
        self.peek()
        is_open = self.text.startswith('"', self.at) and not _STRING.match(self.text, self.at)
        if is_open or self.text.find("}", self.at) < 0:
            return InputError(f"The HLO text is cut off: line {self.line} lacks {expected}.")
        found = self.text[self.at : self.at + 40].partition("\n")[0]
        return InputError(f"Line {self.line} has {found!r} where HLO text has {expected}.")

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.at) + 1

    def value(self) -> str:
        self.peek()
        start = self.at
        self.take(_OUTSIDE)
        while self.text[self.at : self.at + 1] in _CLOSING:
            self.bracketed()
            self.take(_OUTSIDE)
        if self.at == start or self.text.startswith('"', self.at):
            raise self.error("a whole value")
        return self.text[start : self.at]

    def bracketed(self) -> str:
        """What lies between the bracket that comes next and its partner."""
        start = self.at
        awaited: list[str] = []
        while True:
            character = self.text[self.at : self.at + 1]
            if character in _CLOSING:
                awaited.append(_CLOSING[character])
                limits.at_most(len(awaited), 2 * limits.MAX_RANK, "or more nested brackets")
            elif character != awaited[-1]:
                raise self.error(f"`{awaited[-1]}`")
            else:
                awaited.pop()
            self.at += 1
            if not awaited:
                return self.text[start + 1 : self.at - 1]
            self.take(_INSIDE)

    def at_shape(self) -> bool:
        return bool(_ARRAY.match(self.text, self.at) or _TUPLE.match(self.text, self.at))

    def shape(self, depth: int = 0) -> ShapeProto:
        if not (opening := self.take(_TUPLE)):
            found = self.need(_ARRAY, "a shape")
            try:
                return _array(*found.groups(""))
            except ValueError:
                self.at = found.start()
                raise self.error("a shape") from None
        limits.at_most(depth + 1, limits.MAX_TUPLE_DEPTH, "or more levels of nested tuples")
        shape = ShapeProto(element_type=shapes.NUMBERS["buffer" if "b" in opening[0] else "tuple"])
        while not self.skip(")"):
            if shape.tuple_shapes:
                self.expect(",")
            shape.tuple_shapes.append(self.shape(depth + 1))
        return shape


def integers(text: str, separator: str = ",") -> list[int]:
    """Of `{1,2}` or `1x2`. Raises ValueError."""
    text = text.strip("{} \t\r\n")
    return [int(part) for part in text.split(separator)] if text else []


@lru_cache(maxsize=4096)
def _array(element: str, dimensions: str, layout: str) -> ShapeProto:
    # A dynamic size counts as its bound. One with no bound is refused later, as a proto's is.
    sizes = integers(dimensions.replace("<=", "").replace("?", "-1"))
    shape = ShapeProto(element_type=shapes.NUMBERS.get(element, 0), dimensions=sizes)
    shape.layout.minor_to_major.extend(integers(layout))
    return shape


def _uncommented(found: re.Match[str]) -> str:
    return found[1] or " " + "\n" * found[0].count("\n")
