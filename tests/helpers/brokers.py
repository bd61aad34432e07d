"""Brokers for tests: Apache Kafka, and librdkafka's mock cluster for injected errors and for machines without Java."""

import ctypes
import json
import threading
import uuid
from pathlib import Path

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic
from serving import wait_for

PRODUCE_REQUEST, TOPIC_AUTHORIZATION_FAILED = 0, 29
PATIENCE = 120  # seconds, for a loaded machine
_QUIET = {"log_level": 0, "reconnect.backoff.max.ms": 200}


class MockBroker:
    # It cannot negotiate with kafka-python, and takes a whole session timeout over each rebalance.
    options = ("api_version=2.3", "session_timeout_ms=2000", "heartbeat_interval_ms=200")

    def __init__(self):
        package = Path(confluent_kafka.__file__).parent
        found = [*package.parent.glob("confluent_kafka.libs/librdkafka*"), *package.glob(".dylibs/librdkafka*")]
        self._library = library = ctypes.CDLL(str(found[0]))
        for function in (library.rd_kafka_conf_new, library.rd_kafka_new, library.rd_kafka_mock_cluster_new):
            function.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        config = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(config, b"log_level", b"0", None, 0)
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, config, None, 0))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        self.servers = self.call("cluster_bootstraps").decode()
        self.call("group_initial_rebalance_delay_ms", 100)

    def call(self, function, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{function}")(self._cluster, *arguments)

    def create(self, topic, partitions):
        assert self.call("topic_create", topic.encode(), partitions, 1) == 0

    def stop(self, node):
        self.call("broker_set_down", node)

    def start(self, node):
        self.call("broker_set_up", node)

    def close(self):
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)


class RealBroker:
    """Apache Kafka at `servers`. Only one that the tests started themselves, `local`, can be stopped."""

    options = ("session_timeout_ms=6000",)  # the least that it allows

    def __init__(self, servers, local=None):
        self.servers, self._local, self._topics = servers, local, set()

    @property
    def local(self):
        return self._local or pytest.skip("this needs a broker that the tests have started")

    def stop(self, node, *how):
        self.local.stop(node, *how)

    def start(self, node):
        self.local.start(node)

    def ask(self, request, *arguments):
        """One call of the admin client, which is new each time so that it knows which brokers are up."""
        admin = AdminClient({"bootstrap.servers": self.servers, **_QUIET})
        return [future.result(PATIENCE) for future in getattr(admin, request)(*arguments).values()]

    def describe(self):
        return AdminClient({"bootstrap.servers": self.servers, **_QUIET}).list_topics(timeout=PATIENCE).topics

    def create(self, topic, partitions, **more):
        self.ask("create_topics", [NewTopic(topic, partitions, **more)])
        self._topics.add(topic)
        self._await_partitions(topic, partitions)

    def grow(self, topic, partitions):
        self.ask("create_partitions", [NewPartitions(topic, partitions)])
        self._await_partitions(topic, partitions)

    def delete(self, *topics):
        self.ask("delete_topics", list(topics))
        self._topics -= set(topics)
        wait_for(lambda: not set(topics) & set(self.describe()))

    def close(self):
        if self._topics:
            self.delete(*self._topics)

    def _await_partitions(self, topic, count):
        wait_for(lambda: topic in (known := self.describe()) and len(known[topic].partitions) == count)


class Topics:
    """Fresh input, output and dead-letter topics. The last two are drained all the time: the mock keeps only 5 MB.

    `clicks`, `answers` and `dead` are further arguments for creating each.
    """

    def __init__(self, broker, partitions=2, *, clicks=None, answers=None, dead=None):
        self.broker, self.group = broker, uuid.uuid4().hex[:8]
        self.clicks, self.output, self.dead = (f"{self.group}-{kind}" for kind in ("clicks", "answers", "dead"))
        for topic, count, more in ((self.clicks, partitions, clicks), (self.output, 2, answers), (self.dead, 1, dead)):
            broker.create(topic, count, **more or {})
        self.answers, self.keys, self.dead_letters = [], [], []
        self._client = {"bootstrap.servers": broker.servers, **_QUIET}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def producer(self, **config):
        # Idempotent, so that a retry adds no click.
        return confluent_kafka.Producer(self._client | {"enable.idempotence": True} | config)

    def send(self, records, producer=None, **config):
        """Write (partition, key, value) records, and return their offsets. A value that is a dict goes as JSON."""
        producer, reports = self.producer(**config) if producer is None else producer, {}
        producer.list_topics(self.clicks, PATIENCE)  # or it may take a second to look the topic up
        for number, (partition, key, value) in enumerate(records):
            text = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(self.clicks, text, key, partition, lambda _, sent, at=number: reports.update({at: sent}))
        assert producer.flush(PATIENCE) == 0
        assert not [sent.error() for sent in reports.values() if sent.error()]
        return [reports[number].offset() for number in range(len(records))]

    def committed(self, partition):
        return self._look_up(lambda consumer, where: consumer.committed([where], PATIENCE)[0].offset, partition)

    def bounds(self, partition):
        return self._look_up(lambda consumer, where: consumer.get_watermark_offsets(where, PATIENCE), partition)

    def close(self):
        self._closing.set()
        self._thread.join()

    def _look_up(self, ask, partition):
        with confluent_kafka.Consumer(self._client | {"group.id": self.group}) as consumer:
            return ask(consumer, confluent_kafka.TopicPartition(self.clicks, partition))

    def _drain(self):
        settings = {"group.id": f"{self.group}-test", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        consumer = confluent_kafka.Consumer(self._client | settings | {"auto.offset.reset": "earliest"})
        places = ((self.output, 0), (self.output, 1), (self.dead, 0))
        consumer.assign([confluent_kafka.TopicPartition(topic, partition, 0) for topic, partition in places])
        while not self._closing.is_set():
            for message in consumer.consume(1000, 0.05):
                if message.error():
                    continue
                if message.topic() == self.dead:
                    self.dead_letters.append(json.loads(message.value()))
                else:
                    self.keys.append(message.key())
                    self.answers.append(json.loads(message.value()))
        consumer.close()
