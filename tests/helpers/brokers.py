"""A Kafka broker for tests: librdkafka's mock cluster, which speaks the real protocol over TCP.

Set RECOKIT_TEST_KAFKA=HOST:PORT to use a real Kafka instead. Tests that inject broker faults then skip.
"""

import ctypes
import json
import os
import threading
import uuid
from pathlib import Path

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

PRODUCE_REQUEST, TOPIC_AUTHORIZATION_FAILED = 0, 29


class MockBroker:
    options = ("api_version=2.3",)  # the mock cannot negotiate with kafka-python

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

    def close(self):
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)


class RealBroker:
    options = ()

    def __init__(self, servers):
        self.servers, self._topics = servers, []
        self._admin = AdminClient({"bootstrap.servers": servers})

    def call(self, function, *arguments):
        pytest.skip("only the mock broker can be made to fail")

    def create(self, topic, partitions):
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result(30)
        self._topics.append(topic)

    def close(self):
        for deleted in self._admin.delete_topics(self._topics).values() if self._topics else ():
            deleted.result(30)


def start_broker():
    servers = os.environ.get("RECOKIT_TEST_KAFKA")
    return RealBroker(servers) if servers else MockBroker()


class Topics:
    """Fresh input, output and dead-letter topics. The last two are drained all the time: the mock keeps only 5 MB."""

    def __init__(self, broker, partitions=2, name=None):
        self.broker, self.group = broker, name or uuid.uuid4().hex[:8]
        self.clicks, self.output, self.dead = (f"{self.group}-{kind}" for kind in ("clicks", "answers", "dead"))
        for topic, count in ((self.clicks, partitions), (self.output, 2), (self.dead, 1)):
            broker.create(topic, count)
        self.answers, self.keys, self.dead_letters = [], [], []
        self._client = {"bootstrap.servers": broker.servers, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def send(self, records, **config):
        """Write (partition, key, value) records. A value that is a dict goes as JSON."""
        producer = confluent_kafka.Producer(self._client | config)
        for partition, key, value in records:
            producer.produce(self.clicks, json.dumps(value) if isinstance(value, dict) else value, key, partition)
        assert producer.flush(60) == 0

    def committed(self, partition):
        consumer = confluent_kafka.Consumer(self._client | {"group.id": self.group})
        try:
            return consumer.committed([confluent_kafka.TopicPartition(self.clicks, partition)], 30)[0].offset
        finally:
            consumer.close()

    def close(self):
        self._closing.set()
        self._thread.join()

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
