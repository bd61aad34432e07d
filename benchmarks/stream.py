"""Throughput, latency and memory of `recokit stream` on Apache Kafka, beside a bare consume-produce loop.

The broker and the load share the machine with the worker. The state is SQLite on disk. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

import recokit
from recokit.adapters.records.clicks import Source

sys.path.append(str(Path(__file__).resolve().parent.parent / "broker"))
from leaders import move_leaders
from local_kafka import LocalKafka

PARTITIONS = 4
VISITORS = 1000  # browsing at once
TICK = 0.005  # clicks leave every 5 ms, as from a librdkafka producer with its default linger
RATE = 1000  # clicks a second, while latency is measured
BACKLOG = 20_000  # the most that is left waiting, while throughput is measured


class Answer(msgspec.Struct):
    source: Source


def percentiles(seconds: list[float]) -> dict[str, float]:
    return {f"p{rank}_ms": round(1000 * float(np.percentile(seconds, rank)), 2) for rank in (50, 90, 99)}


def interleaved(sessions: list[list[str]]) -> Iterator[tuple[int, bytes, bytes]]:
    """Endless (partition, key, click), on a shop clock that runs fast enough for sessions to end."""
    arriving = ((number, iter(session)) for number, session in enumerate(cycle(sessions)))
    browsing = deque(next(arriving) for _ in range(VISITORS))
    for tick in count():
        number, items = visitor = browsing.popleft()
        if (item := next(items, None)) is None:
            browsing.append(next(arriving))
            continue
        browsing.append(visitor)
        click = {"session_id": f"s{number}", "item_id": item, "timestamp": 1_700_000_000 + tick / 20}
        yield number % PARTITIONS, b"s%d" % number, msgspec.json.encode(click)


class Shop:
    """Sends clicks to a new topic, and times their answers."""

    def __init__(self, servers: str, sessions: list[list[str]]) -> None:
        self.servers, self.name = servers, uuid.uuid4().hex[:8]
        self.topics = f"{self.name}-clicks", f"{self.name}-answers"
        client = {"bootstrap.servers": servers, "socket.nagle.disable": True, "log_level": 0}
        admin = AdminClient(client)
        for created in admin.create_topics([NewTopic(topic, PARTITIONS) for topic in self.topics]).values():
            created.result()
        self._producer = Producer(client | {"linger.ms": 1, "enable.idempotence": True})
        reading = {"group.id": "shop", "fetch.wait.max.ms": 100, "enable.auto.commit": False}
        self.consumer = Consumer(client | reading)
        self.consumer.assign([TopicPartition(self.topics[1], partition, 0) for partition in range(PARTITIONS)])
        self._clicks, self._offsets = interleaved(sessions), [count() for _ in range(PARTITIONS)]
        self._waiting: dict[tuple[int, int], float] = {}
        self._decode = msgspec.json.Decoder(Answer).decode

    def flood(self, clicks: int) -> float:
        """Clicks a second, with a backlog always waiting."""
        started, left, waits = time.perf_counter(), clicks, []
        while left or self._waiting:
            if len(self._waiting) < BACKLOG:
                self._send(burst := min(left, 2000), time.perf_counter())
                left -= burst
            self._receive(waits, 0.0 if left and len(self._waiting) < BACKLOG else 0.02)
        return round(clicks / (time.perf_counter() - started))

    def pace(self, rate: int, seconds: int) -> list[float]:
        """From when a click was due to leave until its answer is read, so a stall counts against all it holds up."""
        started, waits = time.perf_counter(), []
        for tick in range(round(seconds / TICK)):
            due = started + tick * TICK
            while (early := due - time.perf_counter()) > 0.001:  # the client counts in whole milliseconds
                self._receive(waits, early)
            time.sleep(max(early, 0))
            self._send(round(rate * TICK), due)
        while self._waiting:
            self._receive(waits, 0.001)
        return waits

    def _send(self, clicks: int, due: float) -> None:
        for partition, key, click in islice(self._clicks, clicks):
            self._waiting[partition, next(self._offsets[partition])] = due
            self._producer.produce(self.topics[0], click, key, partition)
        self._producer.poll(0)

    def _receive(self, waits: list[float], timeout: float) -> None:
        messages = self.consumer.consume(1, timeout) + self.consumer.consume(5000, 0)
        now = time.perf_counter()
        for message in messages:
            source = self._decode(message.value()).source
            if due := self._waiting.pop((source.partition, source.offset), None):  # or else it is a repeat
                waits.append(now - due)
        if now - next(iter(self._waiting.values()), now) > 120:
            raise TimeoutError("a click has had no answer for two minutes")


def stream_command(model: str | Path, *flags: str, python: str | Path = sys.executable) -> list[str]:
    return [str(python), "-m", "recokit.cli", "stream", str(Path(model).resolve()), *flags]


@contextmanager
def running(servers: str, command: Sequence[str] | None, sessions: list[list[str]]) -> Iterator[tuple[Shop, int, Path]]:
    """(shop, process id, folder) of a worker that has begun to answer. Without a command it is the bare loop."""
    with ExitStack() as stack:
        shop, folder = Shop(servers, sessions), Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")))
        stack.callback(shop.consumer.close)
        if command:
            kafka = ["--bootstrap-servers", servers, "--group", shop.name, "--from-beginning"]
            line = [*command, *kafka, "--input-topic", shop.topics[0], "--output-topic", shop.topics[1]]
        else:
            line = [sys.executable, str(Path(__file__).resolve().with_name("bare_loop.py")), servers, *shop.topics]
        worker = subprocess.Popen(line, cwd=folder)
        stack.callback(worker.wait)
        stack.callback(worker.terminate)
        shop.flood(2000)
        yield shop, worker.pid, folder


def processor_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure_worker(servers: str, command: Sequence[str] | None, sessions: list[list[str]]) -> dict[str, float]:
    with running(servers, command, sessions) as (shop, process, _):
        latency, before = percentiles(shop.pace(RATE, seconds=10)), processor_seconds(process)
        rate = shop.flood(clicks := 50_000)
        microseconds = round(1e6 * (processor_seconds(process) - before) / clicks)
    return latency | {"clicks_per_second": rate, "processor_us_per_click": microseconds}


def measure(
    model: str | Path, sessions: list[list[str]], released: tuple[str | Path, str | Path] | None = None
) -> dict[str, dict[str, float]]:
    """`released` is a Python that has recokit 0.1.0, and a model that it trained."""
    commands = {"bare": None, "stream": stream_command(model), "no-learn": stream_command(model, "--no-learn")}
    if released:
        commands["released"] = stream_command(released[1], "--learn", python=Path(released[0]).absolute())
    with LocalKafka() as kafka:
        measure_worker(kafka.servers, None, sessions)  # so that Java has compiled the broker
        results = {name: measure_worker(kafka.servers, command, sessions) for name, command in commands.items()}
    for figures in results.values():
        figures["p90_ms_over_bare"] = round(figures["p90_ms"] - results["bare"]["p90_ms"], 2)
        if released:
            figures["times_released"] = round(
                figures["clicks_per_second"] / results["released"]["clicks_per_second"], 2
            )
    return results


def measure_leader_change(model: str | Path, sessions: list[list[str]]) -> dict[str, float | list[float]]:
    """The longest that a click waits when both topics' leaders all move, on three brokers."""
    longest = []
    with (
        LocalKafka(3) as kafka,
        running(kafka.servers, stream_command(model), sessions) as (shop, _, _),
        ThreadPoolExecutor(1) as thread,
    ):
        shop.pace(RATE // 5, seconds=4)  # so that Java has compiled the brokers
        undisturbed = round(max(shop.pace(RATE // 5, seconds=4)), 2)
        for _ in range(5):
            moved = thread.submit(move_leaders, kafka.servers, *shop.topics)
            waits = shop.pace(RATE // 5, seconds=4)
            while not moved.done():
                waits += shop.pace(RATE // 5, seconds=4)
            moved.result()
            longest.append(round(max(waits), 2))
    return {"longest_wait_seconds": longest, "with_no_change": undisturbed}


def measure_memory(model: str | Path, sessions: list[list[str]]) -> dict[str, list[int]]:
    """Megabytes after each tenth of a million clicks."""
    resident, state = [], []
    with LocalKafka() as kafka, running(kafka.servers, stream_command(model), sessions) as (shop, process, folder):
        for _ in range(10):
            shop.flood(100_000)
            pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGE_SIZE") // 10**6)
            state.append(sum(file.stat().st_size for file in folder.iterdir()) // 10**6)
    return {"resident_mb": resident, "state_mb": state}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("log", nargs="?", help="the sessions to send; default: the demo shop's")
    parser.add_argument("--released", nargs=2, metavar=("PYTHON", "MODEL"), help="recokit 0.1.0, to run beside it")
    parser.add_argument("--leader-change", action="store_true", help="measure this instead")
    options = parser.parse_args()
    visits = list(recokit.read_sessions(options.log) if options.log else recokit.demo_shop(5000, seed=1))
    if options.leader_change:
        print(json.dumps(measure_leader_change(options.model, visits)))
    else:
        print(json.dumps(measure(options.model, visits, options.released), indent=1))
