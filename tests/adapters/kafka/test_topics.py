"""What Apache Kafka does to a topic: transactions, compaction, retention, and deleting it."""

from contextlib import closing

import pytest
from brokers import PATIENCE, Topics
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from kafka.record import MemoryRecords
from kafka_streams import assert_answered, assert_stored_once, running, sample, send, wait_for_answers, worker
from serving import offline, random_clicks, wait_for

import recokit
from recokit.adapters.state.store import DEFAULT_STATE

pytest_plugins = ["serving_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("apache_kafka")]

COMPACTED = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 0}


def transactional(topics):
    producer = topics.producer(**{"transactional.id": topics.group, "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE)
    return producer


def transact(topics, producer, clicks, *, abort=False, partitions=2):
    producer.begin_transaction()
    places = send(topics, clicks, partitions, producer=producer)
    (producer.abort_transaction if abort else producer.commit_transaction)(PATIENCE)
    return places


def test_only_committed_transactions_are_answered(knn, topics):
    clicks, producer, places = random_clicks(300), transactional(topics), []
    for start in range(0, 300, 100):
        with running(worker(knn, topics)):
            transact(topics, producer, random_clicks(30), abort=True)
            places += transact(topics, producer, clicks[start : start + 100])
            wait_for_answers(topics, len(places))
        transact(topics, producer, random_clicks(31), abort=True)
    with running(worker(knn, topics)) as stream:
        assert_stored_once(DEFAULT_STATE, topics, clicks, knn, offsets=300 + 3 * 61 + 9 * 2)  # with the markers
        assert stream.engine.live.health.status == "ok"
    assert_answered(topics, clicks, offline(knn, clicks), places=places)
    assert len(topics.answers) == 300


def test_a_marker_on_a_quiet_partition_is_passed_beside_a_busy_one(knn, topics):
    producer, busy = transactional(topics), topics.producer()
    with running(worker(knn, topics)):
        producer.begin_transaction()
        send(topics, [("s1", "i1")], producer=producer)
        producer.commit_transaction(PATIENCE)
        producer.begin_transaction()
        send(topics, [("s1", "i2")], producer=producer)
        send(topics, [("s0", "i1")], producer=busy)
        wait_for_answers(topics, 2)
        producer.abort_transaction(PATIENCE)
        wait_for(lambda: send(topics, [("s0", "i1")], producer=busy) and topics.committed(1) == 4)
    topics.broker.ask("delete_records", [TopicPartition(topics.clicks, 1, 4)])
    with running(worker(knn, topics)):
        send(topics, [("s1", "i3")])
        wait_for(lambda: any(answer["item_id"] == "i3" for answer in list(topics.answers)))


def test_compacted_topics_are_read_past_empty_markers_and_take_dead_letters(knn, broker):
    def has_empty_marker():
        topics.send([(0, "filler", b"not JSON")], filler)  # the newest segment is never compacted
        try:
            segments = [segment.read_bytes() for segment in broker.local.segments(topics.clicks, 0)]
        except FileNotFoundError:
            return False
        return any(
            each.is_control_batch and not each.records_count for data in segments for each in MemoryRecords(data)
        )

    with closing(Topics(broker, 1, clicks={"config": COMPACTED}, dead={"config": COMPACTED})) as topics:
        filler = topics.producer()
        places = send(topics, [("s0", "i1"), ("s1", "i2"), ("s0", "i3")], partitions=1)
        (crashed := transactional(topics)).begin_transaction()
        send(topics, [("s2", "i4")], partitions=1, producer=crashed)
        transactional(topics)  # its successor aborts the transaction, and the cleaner empties that marker
        wait_for(has_empty_marker)
        (last,) = topics.send([(0, "last", b"not JSON")])
        places += send(topics, [("s2", "i5")], partitions=1)
        with running(worker(knn, topics, dead_letter_topic=topics.dead)) as stream:
            wait_for(lambda: any(letter["source"]["offset"] == last for letter in list(topics.dead_letters)))
            wait_for_answers(topics, 3)
            assert stream.engine.live.health.status == "ok"
        kept = [("s1", "i2"), ("s0", "i3"), ("s2", "i5")]
        assert_answered(topics, kept, offline(knn, kept), places=places[1:])


def test_retention_of_read_clicks_is_harmless_and_of_unread_ones_stops_the_worker(knn, broker):
    clicks = random_clicks(20)
    with closing(Topics(broker, 1)) as topics:
        send(topics, clicks[:10], partitions=1)
        with running(worker(knn, topics)):
            wait_for_answers(topics, 10)
        broker.ask("delete_records", [TopicPartition(topics.clicks, 0, 10)])
        with running(worker(knn, topics)):
            send(topics, clicks[10:], partitions=1)
            assert_answered(topics, clicks, offline(knn, clicks), partitions=1)
        send(topics, clicks[:5], partitions=1)
        at_once = ConfigEntry("retention.ms", "1", incremental_operation=AlterConfigOpType.SET)
        broker.ask("incremental_alter_configs", [ConfigResource("TOPIC", topics.clicks, incremental_configs=[at_once])])
        wait_for(lambda: topics.bounds(0) == (25, 25))
        with pytest.raises(recokit.RecokitError, match="dropped offsets 20 to 24"):
            worker(knn, topics).run()


@pytest.mark.parametrize("refilled", [3, 9, 30])
def test_a_recreated_topic_stops_the_worker(knn, broker, topics, refilled):
    send(topics, random_clicks(10), partitions=1)
    with running(worker(knn, topics)):
        wait_for_answers(topics, 10)
    broker.delete(topics.clicks)
    broker.create(topics.clicks, 2)
    send(topics, random_clicks(refilled), partitions=1)
    with pytest.raises(recokit.RecokitError, match=r"recreated or rewound.*new --group"):
        worker(knn, topics).run()
    assert len(topics.answers) == 10


def test_a_deleted_topic_shows_in_health_and_is_not_created_again(knn, broker, topics):
    with running(worker(knn, topics)) as stream:
        broker.delete(topics.clicks)
        wait_for(lambda: stream.engine.live.health.status == "down")
        assert topics.clicks not in broker.describe()


def test_lag_is_what_the_group_has_yet_to_read(knn, broker):
    with closing(Topics(broker, answers={"config": {"max.message.bytes": 100}})) as topics:  # which takes no answer
        send(topics, random_clicks(7))
        with running(worker(knn, topics)) as stream:
            wait_for(lambda: sample(stream, "lag") == 7)
            wait_for(lambda: "MessageSizeTooLarge" in stream.engine.live.health.problems.get("kafka", ""))
