"""What a client or a worker shows a coordinator, and how it knows the coordinator."""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_proto import own_token

TOKEN_VARIABLE = "TILEWRIGHT_TOKEN"
CA_VARIABLE = "TILEWRIGHT_TLS_CA"
PLAINTEXT_VARIABLE = "TILEWRIGHT_PLAINTEXT"
MAX_TOKEN_LENGTH = 512


@dataclass(frozen=True)
class Credentials:
    token: str = field(default="", repr=False)
    ca: str = field(default="", repr=False)
    """The certificates, in PEM, that the server's must lead to; empty for the public ones."""
    plaintext: bool = False
    """Do without TLS off loopback too."""
    token_folder: str = ""
    """Where this user's own servers leave their tokens. It is looked in if there is no `token`."""

    @classmethod
    def from_environment(cls) -> "Credentials":
        token = checked_token(os.environ.get(TOKEN_VARIABLE, "").strip(), TOKEN_VARIABLE)
        waiver = os.environ.get(PLAINTEXT_VARIABLE, "").strip().lower()
        if waiver not in ("", "0", "false", "1", "true"):
            raise InputError(f"{PLAINTEXT_VARIABLE} must be 1 or 0, not {waiver!r:.40}.")
        plaintext, path = waiver in ("1", "true"), os.environ.get(CA_VARIABLE, "")
        if plaintext and path:
            raise InputError(f"Set {CA_VARIABLE} or {PLAINTEXT_VARIABLE}, not both.")
        ca = _certificates(Path(path).expanduser()) if path else ""
        folder = ""
        with suppress(InputError):  # A user with no home has no server that leaves a token.
            folder = own_token.default_folder()
        return cls(token, ca, plaintext, folder)


def checked_token(token: str, where: str) -> str:
    """Errors never quote the token."""
    if not (token.isascii() and token.isprintable()) or len(token) > MAX_TOKEN_LENGTH:
        raise InputError(f"{where}: a token is up to {MAX_TOKEN_LENGTH} printable ASCII letters.")
    return token


def _certificates(path: Path) -> str:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        return path.read_text(errors="replace")
    except ssl.SSLError:
        raise InputError(f"{CA_VARIABLE} names {path}, which holds no PEM certificate.") from None
    except OSError as error:
        raise InputError(
            f"{CA_VARIABLE} names {path}, which cannot be read: {error.strerror}."
        ) from None
