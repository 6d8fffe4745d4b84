"""The table of paths: metrics, and probes for systems that cannot ask gRPC over TLS."""

from collections.abc import Callable
from dataclasses import dataclass

import prometheus_client as prometheus

from tilewright_server.coordinator import Coordinator
from tilewright_server.http.metrics import registry_of


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: bytes = b""
    content_type: str = "text/plain; version=0.0.4; charset=utf-8"


Routes = dict[str, Callable[[], Response]]


def routes_of(coordinator: Coordinator) -> Routes:
    """`/healthz` says that the process lives, and `/readyz` that it is taking work."""
    registry = registry_of(coordinator)
    return {
        "/metrics": lambda: Response(body=prometheus.generate_latest(registry)),
        "/healthz": Response,
        "/readyz": lambda: Response(200 if coordinator.maintenance.ready else 503),
    }
