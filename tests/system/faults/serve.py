"""`serve.py DB ADDRESS`: a coordinator with short waits, so that a fault is soon over."""

import signal
import sys
import threading
from contextlib import closing

from tilewright_core.logs import log_to_stderr
from tilewright_db.engine import database
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.service import Server

LEASE_S = 3.0

if __name__ == "__main__":
    log_to_stderr("text")
    database.LOCK_WAIT_S = 1.0
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    coordinator = Coordinator(database.Database(sys.argv[1]), lease_s=LEASE_S)
    with closing(Server(coordinator, sys.argv[2])):
        print("listening", flush=True)
        while not terminated.wait(0.1):
            pass
