"""Throughput and latency of `recokit serve`, with the load on the same machine. A request is a session's prefix."""

import json
import random
import re
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path

from stream import percentiles

CONNECTIONS = 64


class Load:
    """A bare HTTP/1.1 client on kept-alive connections: a full one would take more CPU than the server."""

    def __init__(self, port: int, sessions: list[list[str]]) -> None:
        bodies = [json.dumps({"items": items[:end]}) for items in sessions for end in range(1, len(items))]
        random.Random(0).shuffle(bodies)
        head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
        self._requests: Iterator[bytes] = cycle(f"{head}{len(body)}\r\n\r\n{body}".encode() for body in bodies)
        self._idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS)]
        self._busy: dict[socket.socket, tuple[float, bytearray]] = {}
        self._selector = selectors.SelectSelector()  # the one whose timeout is finer than a millisecond

    def run(self, count: int, rate: float | None = None) -> list[float]:
        """Each request's wait from when it was due. Without a rate, every connection is kept busy."""
        started, sent, waits = time.perf_counter(), 0, []
        while len(waits) < count:
            now = time.perf_counter()
            due = started + sent / rate if rate else now
            if not self._idle or sent == count:
                self._receive(waits, 1.0)
            elif due > now:
                self._receive(waits, due - now)
            else:
                connection = self._idle.pop(0)
                connection.sendall(next(self._requests))
                self._busy[connection] = due, bytearray()
                self._selector.register(connection, selectors.EVENT_READ)
                sent += 1
        return waits

    def close(self) -> None:
        for connection in [*self._idle, *self._busy]:
            connection.close()

    def _receive(self, waits: list[float], timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            connection = key.fileobj
            due, response = self._busy[connection]
            response += (arrived := connection.recv(65536))
            if not arrived or not response.startswith(b"HTTP/1.1 200"):
                raise ConnectionError(bytes(response))
            if response.endswith(b'"}'):  # the model's version closes the body
                waits.append(time.perf_counter() - due)
                self._selector.unregister(connection)
                self._idle.append(connection)
                del self._busy[connection]


def _port(log: Iterable[str]) -> int:
    line = ""
    for line in log:
        if found := re.search(r"http://.*:(\d+)", line):
            return int(found[1])
    raise RuntimeError(f"the server did not start: {line}")


def measure(model_folder: str | Path, sessions: list[list[str]]) -> dict[str, float]:
    command = [sys.executable, "-m", "recokit.cli", "serve", str(model_folder), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            load = Load(_port(server.stderr), sessions)
            load.run(1000)
            started = time.perf_counter()
            rate = len(load.run(20_000)) / (time.perf_counter() - started)
            results = {"requests_per_second": round(rate)} | percentiles(load.run(10_000, rate=1000))
            load.close()
        finally:
            server.terminate()
    return results
