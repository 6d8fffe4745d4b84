"""Loopback ports for servers that start later, or start again."""

import errno
import socket

_PORTS = range(20_000, 32_768)
"""Above those of Ray's workers, and below those that the system hands to any socket."""
_claims = []


def free_port():
    """A UDP socket of the same number stays open, which tells other test processes to pass it."""
    for port in _PORTS:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            _claims.append(claim)
            return port
    raise OSError("Every port is taken.")


def free_address():
    return f"127.0.0.1:{free_port()}"
