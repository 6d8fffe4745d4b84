"""Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tilewright_core.errors import UnreachableError
from tilewright_core.trial import Status
from tilewright_server.coordinator import Coordinator


def _family(
    name: str, text: str, labels: Sequence[str], values: Mapping[Any, float] | float
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tilewright_{name}", text, labels=labels)
    for key, value in (values if isinstance(values, Mapping) else {(): values}).items():
        family.add_metric(key if isinstance(key, tuple) else (str(key),), value)
    return family


class _Figures(Collector):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def collect(self) -> Iterator[Metric]:
        yield _family(
            "ready", "1 while work is being taken.", (), self._coordinator.maintenance.ready
        )
        yield from self._workers()
        yield from self._totals()
        with suppress(UnreachableError):
            yield from self._queue()

    def _queue(self) -> Iterator[Metric]:
        queued, leased = self._coordinator.queue_size()
        demand = self._coordinator.demand()
        wanted: Counter[str] = Counter()
        for one in demand:
            wanted[next(iter(one.device_kinds), "any")] += one.workers
        yield _family("jobs_open", "Jobs that are queued or running.", (), len(demand))
        yield _family("queue_trials", "Trials that wait for a worker.", (), queued)
        yield _family("leases", "Trials that workers hold.", (), leased)
        yield _family("workers_wanted", "Workers that open jobs could use.", ["kind"], wanted)

    def _workers(self) -> Iterator[Metric]:
        states: Counter[tuple[str, str]] = Counter()
        shares: dict[str, list[float]] = {}
        for worker in self._coordinator.workers():
            state = "out_of_service" if worker.trouble else "busy" if worker.job else "idle"
            states[worker.target.device, state] += 1
            shares.setdefault(worker.target.device, []).append(worker.busy_share)
        means = {device: sum(each) / len(each) for device, each in shares.items()}
        yield _family("workers", "Connected workers.", ["device", "state"], states)
        yield _family("device_busy_ratio", "Of the last minute.", ["device"], means)

    def _totals(self) -> Iterator[Metric]:
        totals = self._coordinator.activity.totals
        trials = dict.fromkeys(map(str, Status), 0.0) | totals("trials")
        leases = dict.fromkeys(["given", "lost", "returned"], 0.0) | totals("leases")
        yield _family("trials_total", "Configs tried.", ["status"], trials)
        yield _family("lease_events_total", "What became of leases.", ["event"], leases)
        yield _family("reports_total", "Reports from workers.", ["receipt"], totals("reports"))
        yield _family("trial_seconds_total", "Workers' time.", ["stage"], totals("stage_s"))
        for name, key, text in (
            ("model_seconds_total", "model_s", "Time spent choosing rounds."),
            ("rounds_total", "rounds", "Rounds chosen."),
        ):
            yield _family(name, text, (), totals(key).get("", 0.0))


def registry_of(coordinator: Coordinator) -> prometheus.CollectorRegistry:
    registry = prometheus.CollectorRegistry()
    registry.register(_Figures(coordinator))
    prometheus.ProcessCollector(registry=registry)
    return registry
