"""A lane of a worker: it holds one lease at a time, and has its builder compile for it."""

import threading
import time

from tilewright_core.errors import InputError
from tilewright_core.trial import Lease, TrialKind, WorkerInfo
from tilewright_core.values import canonical
from tilewright_worker.agent.builder import Builder
from tilewright_worker.sandbox.binaries import Binary, BinaryCache
from tilewright_worker.sandbox.faults import Fault


class Lane:
    def __init__(self, info: WorkerInfo) -> None:
        self.info = info
        self.lease: Lease | None = None
        self.abandoned = threading.Event()
        self.builder: Builder | None = None
        self.building = threading.Lock()
        self.busy_at = time.monotonic()

    def warm(self, lease: Lease) -> None:
        with self.building:
            if self.builder and not (self.lease or self.abandoned.is_set()):
                self.busy_at = time.monotonic()
                self.builder.warm(lease)

    def rest(self) -> None:
        with self.building:
            if self.builder:
                self.builder.close()

    def build(self, lease: Lease, binaries: BinaryCache) -> dict[str, Binary | Fault]:
        """Compiles what the trial needs while another lane has the device."""
        built: dict[str, Binary | Fault] = {}
        if not (self.builder and lease.compiles):
            return built
        for config in filter(None, [*lease.configs, lease.reference]):
            try:
                cached = binaries.get(lease, config)
                binary = built[canonical(config)] = cached or self.builder.compile(lease, config)
                binaries.put(lease, config, binary)
            except (Fault, InputError) as error:
                if isinstance(error, InputError) and not lease.reference:
                    raise
                built[canonical(config)] = Fault.of_one_config(error)
                if lease.kind is TrialKind.SEARCH:
                    break
        return built
