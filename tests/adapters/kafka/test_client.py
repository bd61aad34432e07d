"""Our consumer and producer reach into kafka-python. These tests fail when what they use there moves or changes."""

import ast
import time
from contextlib import closing
from pathlib import Path

import pytest
from brokers import PATIENCE, Topics
from kafka import KafkaProducer, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import MessageSizeTooLargeError
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder
from serving import wait_for

from recokit.adapters import kafka_stream
from recokit.adapters.kafka import client
from recokit.adapters.kafka.options import KafkaOptions, parse_options

RECORDS = [(5000, b"key", b"value"), (1000, None, b"x" * 300), (2**41, b"", None), (5001, b"k" * 200, b"")]


def options(topics, **more):
    return KafkaOptions(topics.broker.servers, parse_options(topics.broker.options) | more)


def read_all(consumer, topic, count):
    consumer.assign([where := TopicPartition(topic, 0)])
    consumer.seek(where, 0)
    records = []
    wait_for(lambda: records.extend(consumer.fetch(500, 100).get(0, [])) or len(records) >= count)
    return records


def test_no_other_module_uses_a_private_attribute_of_another_object():
    for path in {Path(kafka_stream.__file__), *Path(client.__file__).parent.glob("*.py")} - {Path(client.__file__)}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr != "_replace":
                assert ast.unparse(node.value) == "self", f"{path.name} uses {ast.unparse(node)}"


@pytest.mark.parametrize(("magic", "codec"), [(1, 0), (1, 1), (2, 0), (2, 1), (2, 2), (2, 3), (2, 4)])
def test_records_of_each_format_and_codec_are_unpacked_as_they_were_built(magic, codec):
    builder = MemoryRecordsBuilder(magic, codec, batch_size=10**6)
    for record in RECORDS:
        builder.append(*record, headers=[("name", b"value"), ("empty", None)] if magic == 2 else [])
    builder.close()
    unpacked = client._PartitionRecords(1, TopicPartition("topic", 0), MemoryRecords(builder.buffer()))
    assert unpacked.take() == [(offset, *record) for offset, record in enumerate(RECORDS)][1:]
    assert unpacked.next_fetch_offset == len(RECORDS)


@pytest.mark.slow
def test_what_is_sent_whole_is_fetched_in_order_and_counted_by_the_offsets(broker):
    records = [(b"same", b"%d" % number * 100) for number in range(1000)]
    with closing(Topics(broker, 1)) as one, closing(options(one).consumer(one.group)) as consumer:
        producer = options(one, batch_size=10_000, compression_type="zstd").producer()
        producer.confirm(batches := producer.send_all(one.clicks, records), PATIENCE)
        producer.abandon()
        assert len(batches) > 10
        assert [(each.key, each.value) for each in read_all(consumer, one.clicks, 1000)] == records
        assert consumer.reached() == consumer.ends(one.clicks).found == {0: 1000}
        assert consumer.beginnings(one.clicks).found == {0: 0}
        assert consumer.committed_offsets([TopicPartition(one.clicks, 0)]) == {}


@pytest.mark.slow
def test_keys_go_to_the_partitions_that_a_java_producer_would_choose(broker):
    keys, reports = [b"session-%d" % number for number in range(200)], []
    with closing(Topics(broker, 5)) as topics:
        like_java = topics.producer(partitioner="murmur2")
        for key in keys:
            like_java.produce(topics.clicks, b"", key, on_delivery=lambda _, sent: reports.append(sent))
        assert like_java.flush(PATIENCE) == 0
        with options(topics).producer() as producer:
            ours = {key: producer.send_all(topics.clicks, [(key, b"")])[0].topic_partition.partition for key in keys}
    assert ours == {sent.key(): sent.partition() for sent in reports}


@pytest.mark.slow
def test_a_join_that_new_metadata_asks_for_survives_a_short_wait(apache_kafka, topics):
    class Slow(RangePartitionAssignor):
        def assign(self, cluster, members):
            time.sleep(0.3)
            return super().assign(cluster, members)

    def holds(count):
        consumer.ends(topics.clicks)
        return (not consumer.must_join or consumer.join(20)) and len(consumer.assignment()) == count

    with closing(options(topics, partition_assignment_strategy=[Slow]).consumer(topics.group)) as consumer:
        consumer.subscribe([topics.clicks])
        wait_for(lambda: holds(2))
        apache_kafka.grow(topics.clicks, 3)
        wait_for(lambda: holds(3))


@pytest.mark.slow
def test_a_batch_too_large_for_its_topic_is_cut_up_and_a_record_too_large_is_an_error(apache_kafka):
    records = [(b"key", b"%03d" % number * 30) for number in range(100)]
    with closing(Topics(apache_kafka, 1, clicks={"config": {"max.message.bytes": 2000}})) as topics:
        producer = options(topics).producer()
        producer.confirm(producer.send_all(topics.clicks, records), PATIENCE)
        assert topics.bounds(0) == (0, 100)
        with pytest.raises(MessageSizeTooLargeError):
            producer.confirm(producer.send_all(topics.clicks, [*records, (b"key", bytes(3000)), *records]), PATIENCE)
        producer.abandon()
        with closing(options(topics).consumer(None)) as consumer:
            assert [(each.key, each.value) for each in read_all(consumer, topics.clicks, 100)][:100] == records


@pytest.mark.slow
def test_a_header_that_is_not_utf_8_is_ignored_and_the_brokers_own_time_is_kept(apache_kafka):
    class Latin1(str):
        def encode(self, _):
            return super().encode("latin-1")

    with closing(Topics(apache_kafka, 1, clicks={"config": {"message.timestamp.type": "LogAppendTime"}})) as topics:
        with KafkaProducer(bootstrap_servers=apache_kafka.servers) as producer:
            sent = producer.send(topics.clicks, b"value", headers=[(Latin1("é"), b"")], timestamp_ms=1).get(PATIENCE)
        with closing(options(topics).consumer(None)) as consumer:
            assert read_all(consumer, topics.clicks, 1) == [(0, sent.timestamp, None, b"value")]
    assert sent.timestamp > 1
