"""Throughput and latency of `recokit serve`, with the load on the same machine. A request is a session's prefix.

    python benchmarks/serve.py MODEL TEST [--released PYTHON MODEL]

With --released, the same load takes turns on another installed version, and the ratio is printed.
"""

import argparse
import json
import random
import re
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from pathlib import Path

from stream import percentiles

import recokit

CONNECTIONS = 64
ROUNDS = 5  # the versions take turns, because a shared machine's speed drifts


class Load:
    """A bare HTTP/1.1 client on kept-alive connections: a full one would take more CPU than the server."""

    def __init__(self, port: int, path: str, bodies: list[str]) -> None:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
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

    def per_second(self, count: int) -> float:
        started = time.perf_counter()
        return len(self.run(count)) / (time.perf_counter() - started)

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
            head, _, body = response.partition(b"\r\n\r\n")
            if body and len(body) == int(re.search(rb"content-length: (\d+)", head)[1]):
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


@contextmanager
def _server(python: str, model: str | Path, *flags: str) -> Iterator[int]:
    """Gives its port. It starts in an empty folder, and so with no state."""
    command = [python, "-m", "recokit.cli", "serve", str(Path(model).resolve()), "--port", "0", *flags]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=folder) as server,
    ):
        try:
            yield _port(server.stderr)
        finally:
            server.terminate()


def _prefixes(sessions: list[list[str]]) -> list[str]:
    bodies = [json.dumps({"items": items[:end]}) for items in sessions for end in range(1, len(items))]
    random.Random(0).shuffle(bodies)
    return bodies


def measure(
    model: str | Path, sessions: list[list[str]], released: tuple[str, str | Path] | None = None, workers: int = 1
) -> dict[str, float]:
    """`released` is another version's Python and a model of its own. It too leaves out the item on screen."""
    clicks = [(number, item) for number, items in enumerate(sessions) for item in items]
    events = [json.dumps([{"session_id": number, "item_id": item}]) for number, item in clicks]
    with ExitStack() as stack:
        ports = [stack.enter_context(_server(sys.executable, model, "--workers", str(workers)))]
        if released:
            ports.append(stack.enter_context(_server(*released, "--exclude", "current")))

        def one_round(port: int) -> float:
            with closing(Load(port, "/recommend", _prefixes(sessions))) as load:
                load.run(1000)
                return load.per_second(10_000)

        rounds = [[one_round(port) for port in ports] for _ in range(ROUNDS)]
        results = {"requests_per_second": round(statistics.median(rates[0] for rates in rounds))}
        if released:
            results["released_requests_per_second"] = round(statistics.median(rates[1] for rates in rounds))
            results["times_released"] = round(statistics.median(ours / theirs for ours, theirs in rounds), 2)
        with closing(Load(ports[0], "/recommend", _prefixes(sessions))) as load:
            results |= percentiles(load.run(10_000, rate=1000))
        with closing(Load(ports[0], "/events", events)) as load:
            results["events_per_second"] = round(load.per_second(10_000))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("test", help="a click log")
    parser.add_argument("--released", nargs=2, metavar=("PYTHON", "MODEL"))
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    log = list(recokit.read_sessions(options.test))
    print(json.dumps(measure(options.model, log, options.released, options.workers)))
