"""A real server, with real workers as threads of the test's own process."""

import os
import threading
from contextlib import closing, contextmanager

from support import wait_for
from tilewright_db.engine.database import Database
from tilewright_proto.credentials import Credentials
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.service import Server
from tilewright_worker.agent import loop


@contextmanager
def serving(db, slots, environments):
    with closing(Server(Coordinator(Database(db)), "127.0.0.1:0")) as server:
        workers = [
            loop.Worker(server.address, Credentials(), slot, f"w{i}", os.environ | environment)
            for i, (slot, environment) in enumerate(zip(slots, environments, strict=True))
        ]
        threads = [threading.Thread(target=worker.run) for worker in workers]
        for thread in threads:
            thread.start()
        wait_for(lambda: len(server.coordinator.workers()) == len(slots))
        try:
            yield server
        finally:
            for worker, thread in zip(workers, threads, strict=True):
                worker.stop()
                thread.join()
