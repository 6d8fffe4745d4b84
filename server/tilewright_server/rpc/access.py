"""Tokens, their roles, and the calls that each role may make."""

import enum
import hashlib
import hmac
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from tilewright_core.errors import InputError
from tilewright_core.files import read_past
from tilewright_core.text import decode
from tilewright_proto.credentials import TOKEN_VARIABLE, checked_token

log = logging.getLogger("tilewright_server.access")

MIN_TOKEN_LENGTH = 16
_MAX_FILE_BYTES = 2**20
_REREAD_S = 2.0


class TokenRole(enum.StrEnum):
    READ = "read"
    SUBMIT = "submit"
    WORKER = "worker"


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
    "FindRecords": _READERS,
}
# Probes carry no token, and the service's description is in the source for all to read.
_PUBLIC = ("/grpc.health.", "/grpc.reflection.")


class Tokens:
    """Holds only hashes. With neither a path nor a token, every caller has every role."""

    def __init__(self, path: Path | None = None, master: str = "") -> None:
        """`master` has every role. `path` is read again as it changes, so tokens can be rotated."""
        self._path, self.required = path, bool(path or master)
        self._master = [(_hash(master), role) for role in TokenRole] if master else []
        self._listed, faults = _read(path) if path else ([], [])
        if faults:
            raise InputError(faults[0])
        self._read_at, self._complaint = time.monotonic(), ""

    def roles(self, token: str) -> set[TokenRole]:
        if not self.required:
            return set(TokenRole)
        self._refresh()
        given = _hash(token)
        known = [*self._master, *self._listed]
        return {role for hashed, role in known if hmac.compare_digest(hashed, given)}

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


def _read(path: Path) -> tuple[list[tuple[bytes, TokenRole]], list[str]]:
    """The tokens and the faults in a file of `ROLE TOKEN` lines, or a folder with a file a role."""
    found, faults = [], []
    files = {path / role: f"{role} " for role in TokenRole if (path / role).exists()}
    for file, prefix in (files if path.is_dir() else {path: ""}).items():
        for number, line in enumerate(_text(file).splitlines(), 1):
            if line := re.sub(r"(^|\s)#.*", "", line).strip():
                try:
                    found += _entry(prefix + line, f"{file}, line {number}")
                except InputError as error:
                    faults.append(str(error))
    return found, faults if found or faults else [f"{path} holds no token."]


def _text(file: Path) -> str:
    content = read_past(file, _MAX_FILE_BYTES)
    if len(content) > _MAX_FILE_BYTES:
        raise InputError(f"{file} is over {_MAX_FILE_BYTES >> 20} MiB, too large for tokens.")
    return decode(content)


def _entry(line: str, where: str) -> list[tuple[bytes, TokenRole]]:
    *names, token = line.split()
    roles = " ".join(names).lower().replace(",", " ").split()
    # The line is never quoted: a slip may have put the token where the role belongs.
    if not roles or not set(roles) <= set(TokenRole):
        raise InputError(f"{where}: write a role ({', '.join(TokenRole)}), a space and one token.")
    if len(checked_token(token, where)) < MIN_TOKEN_LENGTH:
        raise InputError(
            f"{where}: a token has at least {MIN_TOKEN_LENGTH} characters. "
            "`openssl rand -hex 24` makes one."
        )
    return [(_hash(token), TokenRole(role)) for role in roles]


class Gate(grpc.ServerInterceptor):
    """Refuses a call by its headers, before any of its message is read."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def intercept_service(self, proceed: Callable[[Any], Any], details: Any) -> Any:
        if details.method.startswith(_PUBLIC):
            return proceed(details)
        header = str(dict(details.invocation_metadata).get("authorization", ""))
        scheme, _, token = header.partition(" ")
        roles = self._tokens.roles(token if scheme.lower() == "bearer" else "")
        if not roles:
            problem = "it does not know that token" if token else "it needs a token"
            return _refusal(grpc.StatusCode.UNAUTHENTICATED, f"{problem}; set {TOKEN_VARIABLE}.")
        if (wanted := ALLOWED.get(details.method.rpartition("/")[2])) is None:
            return None
        if not roles & wanted:
            return _refusal(
                grpc.StatusCode.PERMISSION_DENIED,
                f"this needs a {' or '.join(sorted(wanted))} token, and {TOKEN_VARIABLE} holds a "
                f"{' and '.join(sorted(roles))} token.",
            )
        return proceed(details)


def _refusal(code: grpc.StatusCode, reason: str) -> Any:
    return grpc.stream_unary_rpc_method_handler(lambda _, context: context.abort(code, reason))
