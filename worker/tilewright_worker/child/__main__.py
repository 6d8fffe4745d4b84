"""Answers the supervisor's requests, one JSON line each way."""

import json
import math
import os
import resource
import socket
import sys
from typing import Any


def main() -> None:
    channel, marker, import_log, *cores = sys.argv[1:]
    if cores and hasattr(os, "sched_setaffinity"):
        # Before NumPy loads, which sizes its thread pool by the cores that it sees.
        os.sched_setaffinity(0, map(int, cores))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(int(channel), False)

    from tilewright_worker.child.imports import ImportLog

    imports = ImportLog(import_log)  # Also before NumPy loads, which is one of the libraries.

    from tilewright_core.errors import InputError
    from tilewright_worker.child.forking import fork_in_turn
    from tilewright_worker.child.operations import Operations
    from tilewright_worker.devices import monitor
    from tilewright_worker.sandbox.faults import (
        EXCUSE_S,
        DeviceFault,
        Disturbed,
        Fault,
        NeedsCores,
        Unrunnable,
        trouble_of,
    )

    operations = Operations(os.open(marker, os.O_WRONLY), imports)
    again: int | None = None
    with socket.socket(fileno=int(channel)) as link, link.makefile("rb") as requests:
        monitor.excuse = lambda seconds: link.sendall(b" " * math.ceil(seconds / EXCUSE_S))
        for line in requests:
            operation, arguments = json.loads(line)
            reply: dict[str, Any]
            try:
                if operation != "fork":
                    reply = {"result": operations.named(operation)(**arguments)}
                elif again is None:
                    again = fork_in_turn(**arguments)
                    reply = {"result": os.getpid()}
                else:  # The next fork answers this request.
                    os.write(again, b"1")
                    os._exit(0)
            except InputError as error:
                reply = {
                    "error": str(error),
                    "trouble": trouble_of(error),
                    "cores": isinstance(error, NeedsCores),
                    "unrunnable": isinstance(error, Unrunnable),
                }
            except DeviceFault as fault:
                reply = {"device": str(fault), "disturbed": isinstance(fault, Disturbed)}
            except Fault as fault:
                reply = {
                    "fault": fault.status,
                    "message": fault.message,
                    "harmless": fault.harmless,
                    "trouble": fault.trouble,
                }
            link.sendall(json.dumps(reply).encode() + b"\n")


main()
