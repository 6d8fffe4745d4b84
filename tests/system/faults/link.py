"""A TCP relay on loopback that stands for the network between the workers and the coordinator."""

import select
import socket
import struct
import threading
import time
from contextlib import suppress


class Wire:
    """One connection. While it is `silent` nothing crosses it, not even word of a closed end."""

    def __init__(self, near, port):
        self._ends = near, socket.create_connection(("127.0.0.1", port))
        self.silent = self._reset = False
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def reset(self):
        self._reset = True
        self._thread.join()

    def _carry(self):
        near, far = self._ends
        with near, far, suppress(OSError):
            for end in self._ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # With no lingering, closing sends a reset.
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            while not self._reset:
                ready = select.select(self._ends, [], [], 0.05)[0]
                if self.silent:
                    time.sleep(0.05)
                    continue
                for end in ready:
                    if not (data := end.recv(2**16)):
                        return
                    (far if end is near else near).sendall(data)


class Link:
    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._wires = {}
        self.down = False
        """New connections are refused."""
        self.refused = 0
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def wires_of(self, process):
        here = self._listener.getsockname()[1]
        ends = [one for one in process.net_connections("tcp") if one.raddr]
        ports = [one.laddr.port for one in ends if one.raddr.port == here]
        return [self._wires[port] for port in ports if port in self._wires]

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        for wire in self._wires.values():
            wire.reset()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, (_, port) = self._listener.accept()
                if self.down:
                    near.close()
                    self.refused += 1
                else:
                    self._wires[port] = Wire(near, self._port)
