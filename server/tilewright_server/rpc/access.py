"""Tokens, their roles, and the calls that each role may make."""

import enum
import hashlib
import hmac
import logging
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from tilewright_core.errors import InputError
from tilewright_core.files import read_past
from tilewright_core.person import Person
from tilewright_core.text import decode
from tilewright_proto.credentials import TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, checked_token

log = logging.getLogger("tilewright_server.access")

MIN_TOKEN_LENGTH = 16
_MAX_FILE_BYTES = 2**20
_REREAD_S = 2.0
_NAME = re.compile(r"\w[\w.@+-]{0,63}")


class TokenRole(enum.StrEnum):
    READ = "read"
    SUBMIT = "submit"
    WORKER = "worker"
    OPERATOR = "operator"


@dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[TokenRole]

    @property
    def person(self) -> Person:
        return Person(self.name, TokenRole.OPERATOR in self.roles)


class _Grant(NamedTuple):
    hashed: bytes
    roles: frozenset[TokenRole]
    name: str = ""


_READERS = frozenset({TokenRole.READ, TokenRole.SUBMIT})
ALLOWED: dict[str, frozenset[TokenRole]] = {
    **dict.fromkeys(
        ["GetJob", "ListJobs", "ListWorkers", "FindAnswers", "FindPrecedents", "FindSweeps"],
        _READERS,
    ),
    **dict.fromkeys(
        ["SubmitJob", "SubmitCapture", "CancelJob", "ImportRows", "EstimateRunTime"],
        frozenset({TokenRole.SUBMIT}),
    ),
    **dict.fromkeys(
        ["LeaseTrial", "Heartbeat", "ReportTrial", "ReturnTrial", "MatchBinary", "GetBundle"],
        frozenset({TokenRole.WORKER}),
    ),
    "GetDemand": frozenset(TokenRole),
    **dict.fromkeys(["FindRecords", "ListKernels", "ListRetractions"], _READERS),
    "ForgetResults": frozenset({TokenRole.OPERATOR}),
}
# Probes carry no token, and the service's description is in the source for all to read.
_PUBLIC = ("/grpc.health.", "/grpc.reflection.")


class Tokens:
    """Holds only hashes. With neither a path nor a token, every caller has every role."""

    def __init__(self, path: Path | None = None, master: str = "", name: str = "") -> None:
        """`master` has every role, and `name`. `path` is read again, so tokens can be rotated."""
        self._path, self.required = path, bool(path or master)
        self._master = [_Grant(_hash(master), frozenset(TokenRole), name)] if master else []
        self._listed, faults = _read(path) if path else ([], [])
        if faults:
            raise InputError(faults[0])
        self._read_at, self._complaint = time.monotonic(), ""

    def caller(self, token: str) -> Caller:
        if not self.required:
            return Caller("", frozenset(TokenRole))
        given = _hash(token)
        own = [entry for entry in self._known() if hmac.compare_digest(entry.hashed, given)]
        name = max((entry.name for entry in own), default="")
        return Caller(name, frozenset(role for entry in own for role in entry.roles))

    def roles(self, token: str) -> set[TokenRole]:
        return set(self.caller(token).roles)

    def reader_hashes(self) -> list[bytes]:
        return [entry.hashed for entry in self._known() if entry.roles & _READERS]

    def _known(self) -> list[_Grant]:
        self._refresh()
        return [*self._master, *self._listed]

    def _refresh(self) -> None:
        # A file that listed none may have been caught half written, so it is read again at once.
        if self._path and (not self._listed or time.monotonic() - self._read_at > _REREAD_S):
            self._read_at = time.monotonic()
            # A slip on one line must not keep alive a token that was struck off another.
            try:
                listed, faults = _read(self._path)
            except InputError as error:
                listed, faults = [], [str(error)]
            self._listed = listed
            outcome = "The other lines hold." if listed else "Nobody is let in."
            complaint = f"{faults[0]} {outcome}" if faults else ""
            if complaint not in ("", self._complaint):
                log.error("%s", complaint)
            self._complaint = complaint


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read(path: Path) -> tuple[list[_Grant], list[str]]:
    """The tokens and the faults in a file of `ROLE TOKEN [name=NAME]` lines, or in a folder."""
    found, faults, names = [], [], dict[bytes, str]()
    for file in _role_files(path) if path.is_dir() else [path]:
        name, _, role = ("" if file is path else file.name).rpartition(".")
        for number, line in enumerate(_text(file).splitlines(), 1):
            if line := re.sub(r"(^|\s)#.*", "", line).strip():
                where = f"{file}, line {number}"
                try:
                    entry = _entry(f"{role} {line}", name, where)
                    if entry.name and names.setdefault(entry.hashed, entry.name) != entry.name:
                        raise InputError(f"{where}: this token has another name already.")
                    found.append(entry)
                except InputError as error:
                    faults.append(str(error))
    return found, faults if found or faults else [f"{path} holds no token."]


def _role_files(folder: Path) -> list[Path]:
    """Those called `ROLE` or `NAME.ROLE`."""
    plain = [folder / role for role in TokenRole if (folder / role).exists()]
    return plain + sorted(file for role in TokenRole for file in folder.glob(f"[!.]*.{role}"))


def _text(file: Path) -> str:
    content = read_past(file, _MAX_FILE_BYTES)
    if len(content) > _MAX_FILE_BYTES:
        raise InputError(f"{file} is over {_MAX_FILE_BYTES >> 20} MiB, too large for tokens.")
    return decode(content)


def _entry(line: str, name: str, where: str) -> _Grant:
    words = line.split()
    if is_named := len(words) > 1 and words[-1].lower().startswith("name="):
        name = words.pop().partition("=")[2]
    if (name or is_named) and not _NAME.fullmatch(name):
        raise InputError(f"{where}: a name has 1 to 64 letters, digits and any of . _ @ + -")
    token = words.pop()
    roles = " ".join(words).lower().replace(",", " ").split()
    # The line is never quoted: a slip may have put the token where the role belongs.
    if not roles or not set(roles) <= set(TokenRole):
        raise InputError(
            f"{where}: write a role ({', '.join(TokenRole)}), a space and one token. "
            "name=NAME may follow."
        )
    if len(checked_token(token, where)) < MIN_TOKEN_LENGTH:
        raise InputError(
            f"{where}: a token has at least {MIN_TOKEN_LENGTH} characters. "
            "`openssl rand -hex 24` makes one."
        )
    implied = _READERS if TokenRole.OPERATOR in roles else ()
    return _Grant(_hash(token), frozenset([*map(TokenRole, roles), *implied]), name)


def bearer(metadata: Any) -> str:
    """The token among a call's headers, or nothing."""
    scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
    return token if scheme.lower() == "bearer" else ""


class Gate(grpc.ServerInterceptor):
    """Refuses a call by its headers, before any of its message is read."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def intercept_service(self, proceed: Callable[[Any], Any], details: Any) -> Any:
        if details.method.startswith(_PUBLIC):
            return proceed(details)
        token = bearer(details.invocation_metadata)
        roles = self._tokens.roles(token)
        if not roles:
            problem = "it does not know that token" if token else "it needs a token"
            advice = f"set {TOKEN_VARIABLE} or {TOKEN_FILE_VARIABLE}"
            return _refusal(grpc.StatusCode.UNAUTHENTICATED, f"{problem}; {advice}.")
        if (wanted := ALLOWED.get(details.method.rpartition("/")[2])) is None:
            return None
        if not roles & wanted:
            return _refusal(
                grpc.StatusCode.PERMISSION_DENIED,
                f"this needs {_a_token(wanted, 'or')}, and {TOKEN_VARIABLE} holds "
                f"{_a_token(roles, 'and')}.",
            )
        return proceed(details)


def _a_token(roles: Collection[TokenRole], joint: str) -> str:
    words = f" {joint} ".join(sorted(roles))
    return f"{'an' if words.startswith(TokenRole.OPERATOR) else 'a'} {words} token"


def _refusal(code: grpc.StatusCode, reason: str) -> Any:
    return grpc.stream_unary_rpc_method_handler(lambda _, context: context.abort(code, reason))
