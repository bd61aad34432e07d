"""Throughput, latency and memory of `recokit stream`, beside a bare consume-produce loop.

Sessions go through the test broker, which runs in this process with the load.
The state is SQLite on disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from recokit.adapters.records.clicks import Source

PARTITIONS = 4
VISITORS = 1000  # browsing at once
# Clicks leave every 5 ms, as from a librdkafka producer with its default linger. Unlike Kafka, the test broker returns
# one produced batch a partition for each fetch, so clicks sent one by one would measure little but round trips.
TICK = 0.005
BACKLOG = 20_000  # the most that is left waiting: the test broker drops what is older than 5 MB a partition

BARE_LOOP = """
import json, sys
from recokit.adapters.kafka.options import KafkaOptions
options = KafkaOptions(sys.argv[1], {"api_version": (2, 3), "fetch_max_wait_ms": 1})
consumer, producer = options.consumer(None), options.producer()
from kafka import TopicPartition
consumer.assign([TopicPartition("clicks", partition) for partition in range(4)])
consumer.seek_to_beginning()
while True:
    for records in consumer.poll(1000, 500).values():
        for record in records:
            source = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
            producer.send("answers", json.dumps(json.loads(record.value) | {"source": source}).encode(), record.key)
    producer.flush()
"""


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
    """Sends clicks and times their answers."""

    def __init__(self, sessions: list[list[str]]) -> None:
        self._broker = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (address,) = self._broker.list_topics(timeout=10).brokers.values()
        self.servers = f"{address.host}:{address.port}"
        for topic in ("clicks", "answers"):
            self._broker.list_topics(topic, timeout=10)  # creates it
        client = {"bootstrap.servers": self.servers, "socket.nagle.disable": True, "log_level": 0}
        self._producer = Producer(client | {"linger.ms": 1000})
        self.consumer = Consumer(client | {"group.id": "shop", "fetch.wait.max.ms": 1, "enable.auto.commit": False})
        self.consumer.assign([TopicPartition("answers", partition, 0) for partition in range(PARTITIONS)])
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

    def pace(self, rate: int, seconds: int) -> dict[str, float]:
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
        return percentiles(waits)

    def _send(self, clicks: int, due: float) -> None:
        for partition, key, click in islice(self._clicks, clicks):
            self._waiting[partition, next(self._offsets[partition])] = due
            self._producer.produce("clicks", click, key, partition)
        self._producer.flush()

    def _receive(self, waits: list[float], timeout: float) -> None:
        messages = self.consumer.consume(1, timeout) + self.consumer.consume(5000, 0)
        now = time.perf_counter()
        for message in messages:
            source = self._decode(message.value()).source
            waits.append(now - self._waiting.pop((source.partition, source.offset)))
        if now - next(iter(self._waiting.values()), now) > 120:
            raise TimeoutError("a click has had no answer for two minutes")


@contextmanager
def running(
    model_folder: str | Path | None, sessions: list[list[str]], *flags: str
) -> Iterator[tuple[Shop, int, Path]]:
    """(shop, process id, folder) of a worker that has begun to answer. Without a model it is the bare loop."""
    with ExitStack() as stack:
        shop, folder = Shop(sessions), Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")))
        stack.callback(shop.consumer.close)
        kafka = ["--bootstrap-servers", shop.servers, "--from-beginning", "--kafka", "api_version=2.3"]
        places = ["--input-topic", "clicks", "--output-topic", "answers", "--state", f"sqlite:///{folder}/state.db"]
        command = ["-m", "recokit.cli", "stream", str(model_folder), *kafka, *places, *flags]
        worker = subprocess.Popen([sys.executable, *(command if model_folder else ["-c", BARE_LOOP, shop.servers])])
        stack.callback(worker.wait)
        stack.callback(worker.terminate)
        shop.flood(2000)
        yield shop, worker.pid, folder


def measure(model_folder: str | Path, sessions: list[list[str]]) -> dict[str, dict[str, float]]:
    results = {}
    for name, model, flags in (("bare", None, ()), ("stream", model_folder, ()), ("learn", model_folder, ("--learn",))):
        with running(model, sessions, *flags) as (shop, _, _):
            results[name] = shop.pace(rate=1000, seconds=10) | {"clicks_per_second": shop.flood(50_000)}
    return results


def measure_memory(model_folder: str | Path, sessions: list[list[str]]) -> dict[str, list[int]]:
    """Megabytes after each tenth of a million clicks. Linux only."""
    resident, state = [], []
    with running(model_folder, sessions) as (shop, process, folder):
        for _ in range(10):
            shop.flood(100_000)
            pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGE_SIZE") // 10**6)
            state.append(sum(file.stat().st_size for file in folder.iterdir()) // 10**6)
    return {"resident_mb": resident, "state_mb": state}
