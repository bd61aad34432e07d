"""A throwaway Apache Kafka on 127.0.0.1, until Ctrl-C: python broker/local_kafka.py [PORT]

The tests and the stream's benchmark start theirs from here too. It needs Java 17, and Maven the first time.
"""

import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
_POM = Path(__file__).resolve().with_name("pom.xml")
_DOWNLOADS = _POM.parent.parent / ".kafka"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
# Quick to start and light on processor time, because it shares a small machine with what it serves.
_JAVA = ("java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
_START_SECONDS = 180
_STARTED = "Kafka Server started"


class UnavailableError(Exception):
    """Apache Kafka cannot be fetched or started here."""


def jars() -> Path:
    """The folder of Kafka's jars. It is fetched again whenever pom.xml changes."""
    folder = _DOWNLOADS / f"{zlib.crc32(_POM.read_bytes()):08x}"
    if not folder.exists():
        print("Fetching Apache Kafka with Maven", file=sys.stderr)
        _DOWNLOADS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_DOWNLOADS) as partial:
            _run("mvn", "--batch-mode", "--quiet", "--file", _POM, _COPY_JARS, f"-DoutputDirectory={partial}/jars")
            with suppress(OSError):  # another process has fetched them meanwhile
                Path(partial, "jars").rename(folder)
    return folder


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class LocalKafka:
    """Brokers 1 to `size`, each a controller too. They run inside a `with` block, and their data goes with it.

    `settings` go on top of the broker's, `listeners` are further {protocol: port} for a single broker, and
    `format_options` go to Kafka's storage tool.
    """

    def __init__(
        self,
        size: int = 1,
        *,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
        listeners: Mapping[str, int] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        self.nodes = range(1, size + 1)
        free = iter(free_ports(2 * size))
        self._ports = {node: port or next(free) for node in self.nodes}
        self._controller_ports = {node: next(free) for node in self.nodes}
        self.servers = ",".join(f"{HOST}:{port}" for port in self._ports.values())
        self._settings, self._listeners, self._format_options = settings or {}, listeners or {}, format_options
        self._running: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        classes = f"{jars()}/*"
        self._folder = Path(tempfile.mkdtemp(prefix="recokit-kafka-"))
        self._java = (*_JAVA, f"-Djava.io.tmpdir={self._folder}", "-cp", classes)
        try:
            cluster_id = uuid.uuid4().hex[:22]
            for node in self.nodes:
                lines = (f"{name}={value}\n" for name, value in self._properties(node).items())
                self._file(node, "properties").write_text("".join(lines))
                options = ("--cluster-id", cluster_id, "--config", self._file(node, "properties"))
                _run(*self._java, "kafka.tools.StorageTool", "format", *options, *self._format_options)
            self.start(*self.nodes)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in list(self._running):
            self.stop(node, signal.SIGKILL)
        shutil.rmtree(self._folder)

    def start(self, *nodes: int) -> None:
        """Start those of these brokers that are stopped, and wait until they serve."""
        for node in set(nodes) - set(self._running):
            with self._file(node, "log").open("wb") as log:
                command = (*self._java, "kafka.Kafka", self._file(node, "properties"))
                self._running[node] = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        for node in nodes:
            while _STARTED not in (written := self._file(node, "log").read_text()):
                if self._running[node].poll() is not None or time.monotonic() > deadline:
                    errors = [line for line in written.splitlines() if "Exception" in line or "Error" in line]
                    raise UnavailableError(f"Kafka did not start: {errors[-1] if errors else written[-500:]}")
                time.sleep(0.1)

    def stop(self, node: int, how: signal.Signals = signal.SIGTERM) -> None:
        """With SIGTERM a broker first hands its partitions over."""
        self._running[node].send_signal(how)
        self._running[node].wait()
        del self._running[node]

    def wait(self) -> None:
        for process in self._running.values():
            process.wait()

    def segments(self, topic: str, partition: int, node: int = 1) -> list[Path]:
        return sorted(self._file(node, "data").glob(f"{topic}-{partition}/*.log"))

    def _file(self, node: int, kind: str) -> Path:
        return self._folder / f"{node}.{kind}"

    def _properties(self, node: int) -> dict[str, object]:
        ports = {"PLAINTEXT": self._ports[node], **self._listeners}
        listeners = ",".join(f"{protocol}://{HOST}:{port}" for protocol, port in ports.items())
        voters = ",".join(f"{voter}@{HOST}:{port}" for voter, port in self._controller_ports.items())
        return {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": self._file(node, "data").as_posix(),
            "listeners": f"{listeners},CONTROLLER://{HOST}:{self._controller_ports[node]}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name}:{name}" for name in ports) + ",CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": voters,
            "default.replication.factor": len(self.nodes),
            "offsets.topic.replication.factor": len(self.nodes),
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": len(self.nodes),
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 * 2**20,  # the default takes a third of the heap
            **self._settings,
        }


def _run(*command: str | Path) -> None:
    try:
        subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except FileNotFoundError:
        raise UnavailableError(f"Apache Kafka needs Java 17 and Maven, and there is no {command[0]} on PATH") from None
    except subprocess.CalledProcessError as error:
        raise UnavailableError(f"{command[0]} failed: {error.stdout.strip()[:500]}") from None


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), LocalKafka(port=int(sys.argv[1]) if sys.argv[1:] else 9092) as kafka:
            print(f"Apache Kafka is ready at {kafka.servers}. Ctrl-C stops it and deletes its data.", flush=True)
            kafka.wait()
            sys.exit("error: Kafka has stopped")
    except UnavailableError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
