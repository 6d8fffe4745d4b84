"""Puts a table of routes on a port."""

import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tilewright_core.errors import InputError
from tilewright_proto.remote import split_address
from tilewright_server.http.routes import Response, Routes


class HttpListener:
    def __init__(self, routes: Routes, address: str) -> None:
        host, port = split_address(address, 9421)

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                route = routes.get(self.path.partition("?")[0])
                response = route() if route else Response(404)
                with suppress(ConnectionError):
                    self.send_response(response.status)
                    self.send_header("Content-Type", response.content_type)
                    self.send_header("Content-Length", str(len(response.body)))
                    self.end_headers()
                    self.wfile.write(response.body)

            def log_message(self, *_: Any) -> None:
                """Probes come every few seconds, and would bury the log."""

        class Http(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            self._http = Http((host.strip("[]"), port), Handler)
        except OSError as error:
            raise InputError(f"Cannot serve metrics on {address}: {error.strerror}.") from None
        self.address = f"{host}:{self._http.server_address[1]}"
        threading.Thread(target=self._http.serve_forever, name="metrics", daemon=True).start()

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
