"""The stream against a broker over TCP and real databases: through every fault, each click is answered as offline."""

import ctypes
import json
import threading
from collections import Counter
from contextlib import closing

import crashing_worker
import pytest
from brokers import PATIENCE, PRODUCE_REQUEST, TOPIC_AUTHORIZATION_FAILED, MockBroker, Topics
from kafka_streams import assert_answered, assert_stored_once, command, running, send, wait_for_answers, worker
from serving import ITEMS, offline, pairs, random_clicks, small_model, wait_for, web

import recokit
from recokit.adapters.kafka import watch
from recokit.adapters.kafka.client import Consumer
from recokit.adapters.kafka.writer import TopicWriter
from recokit.adapters.records.clicks import ClickFormat
from recokit.adapters.state.store import DEFAULT_STATE, State

pytest_plugins = ["serving_fixtures"]
pytestmark = pytest.mark.slow


def test_each_click_gets_the_offline_answer_and_sigterm_exits_cleanly(knn, topics, spawn, tmp_path):
    clicks = random_clicks(1200, sessions=6)
    send(topics, clicks)
    process = spawn(*command(topics))
    assert_answered(topics, clicks, offline(knn, clicks))
    assert topics.keys == [answer["session_id"].encode() for answer in topics.answers]
    assert {(answer["model"], answer["source"]["topic"]) for answer in topics.answers} == {(knn.version, topics.clicks)}
    process.wait_for(lambda: process.metric("clicks_total") == process.metric("latency_seconds_count") == 1200)
    assert process.health() == {"status": "ok", "model": knn.version, "problems": {}}
    assert process.url.startswith("http://127.0.0.1:")
    process.stop()
    assert len(topics.answers) == topics.committed(0) + topics.committed(1) == 1200
    assert_stored_once(f"sqlite:///{tmp_path}/recokit-state.db", topics, clicks, knn)


def crash_at_each_step(spawn, topics, state_url, *more, **options):
    # With a fixed id, Kafka does not wait for the killed worker before it lets the next one in.
    arguments = command(topics, "--state", state_url, "--kafka", "group_instance_id=one", *more, **options)
    process = spawn(*arguments, program=[crashing_worker.__file__])
    for step in crashing_worker.STEPS:
        process.wait_for(lambda step=step: f"killed after {step}" in process.log)
    return process


def test_with_the_defaults_kill_9_at_each_step_changes_no_answer(model, model_folder, shop, topics, spawn, state_url):
    clicks = random_clicks(crashing_worker.CLICKS, sessions=500, items=[*shop.item_ids[:30], "new-1", "new-2"])
    send(topics, clicks, partitions=1)  # what is learned depends on the order, which only one partition fixes
    process = crash_at_each_step(spawn, topics, state_url, model=model_folder, defaults=True)
    assert_stored_once(state_url, topics, clicks, model)
    process.stop()
    expected = offline(model, clicks, k=10, learn=True, exclude="current")
    wait_for_answers(topics, len(clicks))
    for answer in topics.answers:
        # The network's last digits depend on the size of its batch, so close items may change places.
        given, wanted = dict(pairs(answer)), dict(expected[answer["source"]["offset"]])
        assert given == pytest.approx({item: wanted[item] for item in given}, abs=1e-4)
        assert list(given.values()) == pytest.approx(list(wanted.values())[:5], abs=1e-4)
    assert any(item.startswith("new-") for answer in topics.answers for item, _ in pairs(answer))
    assert len(topics.answers) > len(clicks)  # some of the crashes did come between an answer and its commit


def test_kill_9_at_each_step_loses_and_doubles_nothing_on_several_partitions(knn, topics, spawn):
    clicks = random_clicks(crashing_worker.CLICKS, sessions=500)
    send(topics, clicks)
    process = crash_at_each_step(spawn, topics, DEFAULT_STATE, "--learn")
    assert_stored_once(DEFAULT_STATE, topics, clicks, knn)
    process.stop()
    wait_for_answers(topics, len(clicks))
    state = State(DEFAULT_STATE, topics.group)
    with state.engine.connect() as connection:
        assert state.journal.head(connection).journaled == len(clicks)
    state.engine.dispose()


def test_a_decoder_that_hangs_shows_in_health_and_does_not_outlast_sigterm(knn, topics, spawn, tmp_path):
    (tmp_path / "hanging.py").write_text("import time\n\ndef decode(value):\n    time.sleep(3600)\n")
    send(topics, clicks := random_clicks(10))
    process = spawn(*command(topics, "--decoder", "hanging:decode"))
    process.wait_for(lambda: "progress" in process.health()["problems"])
    assert process.health()["status"] == "down"
    process.popen.terminate()
    assert process.exit_code() == 1 and "hanging.py" in process.log
    with running(worker(knn, topics)):
        assert_answered(topics, clicks, offline(knn, clicks))


@pytest.mark.usefixtures("apache_kafka")  # the mock refuses a member whose SyncGroup comes late
def test_two_workers_share_the_partitions_and_one_takes_over(knn, topics, spawn, postgres):
    url, clicks, sent = postgres.new_database(), random_clicks(20_000, sessions=2000), []

    def feed_until(condition):
        def fed():
            send(topics, more := clicks[len(sent) : len(sent) + 5])
            sent.extend(more)
            return condition()

        wait_for(fed)

    first = spawn(*command(topics, "--state", url))
    feed_until(lambda: first.metric("clicks_total") > 0)
    second = spawn(*command(topics, "--state", url))
    feed_until(lambda: second.metric("clicks_total") > 20 and "partitions [0] of" in first.log + second.log)
    first.kill()
    send(topics, clicks[len(sent) : len(sent) + 100])
    sent = clicks[: len(sent) + 100]
    assert_stored_once(url, topics, sent, knn)
    assert_answered(topics, sent, offline(knn, sent))


@pytest.mark.usefixtures("apache_kafka")
def test_a_worker_that_hangs_loses_its_partitions_and_repeats_nothing_when_it_wakes(knn, topics):
    def decode(value):
        hanging.set()
        awake.wait(2 * PATIENCE)
        return json.loads(value)

    clicks, hanging, awake = random_clicks(200), threading.Event(), threading.Event()
    send(topics, clicks[:100])
    with running(worker(knn, topics, kafka={"max_poll_interval_ms": 8000}, clicks=ClickFormat(decoder=decode))):
        assert hanging.wait(PATIENCE)
        with running(worker(knn, topics)):
            assert_stored_once(DEFAULT_STATE, topics, clicks[:100], knn)
            awake.set()
        send(topics, clicks[100:])
        assert_stored_once(DEFAULT_STATE, topics, clicks, knn)
    assert_answered(topics, clicks, offline(knn, clicks))
    assert len(topics.answers) == len(clicks)


def test_a_broker_outage_shows_in_health_and_is_outlasted(knn, broker, topics, spawn):
    clicks = random_clicks(200)
    send(topics, clicks[:100])
    process = spawn(*command(topics))
    wait_for_answers(topics, 100)
    broker.stop(1)
    try:
        process.wait_for(lambda: "kafka" in process.health()["problems"])
        assert web.get(f"{process.url}/health").status_code == 503
    finally:
        broker.start(1)
    send(topics, clicks[100:])
    assert_answered(topics, clicks, offline(knn, clicks))
    process.wait_for(lambda: process.health()["status"] == "ok")


def test_an_outage_is_outlasted_even_if_connecting_afresh_fails(knn, broker, topics, monkeypatch, caplog):
    clicks = random_clicks(100)
    with running(worker(knn, topics)) as stream:
        with monkeypatch.context() as impatient:
            broker.stop(1)
            impatient.setattr(watch, "STALL_SECONDS", 1.0)
            try:
                wait_for(lambda: "trying again" in caplog.text.partition("connecting again")[2])
                assert stream.engine.live.health.status == "down"
            finally:
                broker.start(1)
        send(topics, clicks)
        assert_answered(topics, clicks, offline(knn, clicks))
        wait_for(lambda: stream.engine.live.health.status == "ok")


def test_a_failed_produce_is_retried_and_learned_once(knn, spawn, tmp_path):
    clicks, refusals = random_clicks(200), (ctypes.c_int * 2)(*[TOPIC_AUTHORIZATION_FAILED] * 2)
    with closing(MockBroker()) as broker, closing(Topics(broker)) as topics:
        send(topics, clicks, partitions=1)
        broker.call("push_request_errors_array", PRODUCE_REQUEST, ctypes.c_size_t(len(refusals)), refusals)
        process = spawn(*command(topics, "--learn"))
        assert_stored_once(f"sqlite:///{tmp_path}/recokit-state.db", topics, clicks, knn)
        assert_answered(topics, clicks, offline(knn, clicks, learn=True), partitions=1)
    assert "TopicAuthorizationFailed" in process.log


def test_a_database_outage_shows_in_health_and_is_outlasted(knn, topics, spawn, postgres):
    url, clicks = postgres.new_database(), random_clicks(200)
    send(topics, clicks[:100], partitions=1)
    process = spawn(*command(topics, "--state", url, "--learn"))
    wait_for_answers(topics, 100)
    postgres.stop()
    try:
        send(topics, clicks[100:], partitions=1)
        process.wait_for(lambda: "state" in process.health()["problems"])
        assert process.health()["status"] == "down"
    finally:
        postgres.start()
    assert_stored_once(url, topics, clicks, knn)
    assert_answered(topics, clicks, offline(knn, clicks, learn=True), partitions=1)
    assert postgres.password not in process.log


def test_a_hot_swap_keeps_sessions_and_what_was_learned(knn, topics, spawn, tmp_path):
    clicks = random_clicks(200, items=[*ITEMS, "new"])
    send(topics, clicks[:100], partitions=1)
    process = spawn(*command(topics, "--learn"))
    wait_for_answers(topics, 100)
    small_model(seed=1).save(tmp_path / "model")
    newer = recokit.load(tmp_path / "model")
    process.wait_for(lambda: process.health()["model"] == newer.version)
    send(topics, clicks[100:], partitions=1)
    expected = offline(knn, clicks[:100], learn=True) + offline(newer, clicks, learn=True)[100:]
    assert_answered(topics, clicks, expected, partitions=1)
    assert Counter(answer["model"] for answer in topics.answers) == {knn.version: 100, newer.version: 100}


@pytest.mark.usefixtures("apache_kafka")  # the mock returns one produced batch for each fetch
def test_clicks_sent_one_by_one_are_answered_in_batches(knn, topics, monkeypatch):
    clicks, sizes, deliver = random_clicks(200), [], TopicWriter.deliver
    send(topics, clicks, partitions=1, **{"batch.num.messages": 1})
    monkeypatch.setattr(TopicWriter, "deliver", lambda *both: sizes.append(len(both[1].answers)) or deliver(*both))
    with running(worker(knn, topics)):
        assert_answered(topics, clicks, offline(knn, clicks), partitions=1)
    assert sizes == [200]


def test_all_four_codecs_are_read(knn, topics):
    clicks = random_clicks(400)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        send(topics, clicks[100 * number : 100 * (number + 1)], **{"compression.type": codec, "linger.ms": 200})
    with running(worker(knn, topics)):
        assert_answered(topics, clicks, offline(knn, clicks))


def test_bad_records_become_dead_letters_and_a_tombstone_erases(knn, topics):
    def click(item):
        return {"session_id": "s", "item_id": item}

    values = [
        click("i1"),
        b"\xff not JSON",
        {"session_id": "s"},
        click(True),
        click("x" * 200_000),
        None,
        click("i3"),
    ]
    topics.send([(0, "s", value) for value in values])
    with running(worker(knn, topics, dead_letter_topic=topics.dead)):
        wait_for(lambda: len(topics.answers) == 2 and len(topics.dead_letters) == 4)
    assert [pairs(answer) for answer in topics.answers] == knn.recommend_batch([["i1"], ["i3"]], 5)
    letters = {letter["source"]["offset"]: letter for letter in topics.dead_letters}
    assert letters[1]["payload"] == "\\xff not JSON"
    assert letters[2]["reason"] == "item_id is missing"
    assert "must be text or a whole number" in letters[3]["reason"]
    assert "larger than" in letters[4]["reason"] and len(json.dumps(letters[4])) < 2000


def test_a_new_group_starts_at_the_next_click_and_misses_none_after(knn, topics):
    send(topics, [("s0", "i1")])
    with running(worker(knn, topics, from_beginning=False)):
        pass
    send(topics, [("s0", "i2"), ("s1", "i3")])
    with running(worker(knn, topics, from_beginning=False)):
        wait_for_answers(topics, 2)
    assert sorted(answer["item_id"] for answer in topics.answers) == ["i2", "i3"]


@pytest.mark.parametrize("which", ["clicks", "output", "dead"])
def test_a_mistyped_topic_is_an_error_and_is_not_created(knn, topics, which):
    setattr(topics, which, mistyped := f"{topics.group}-mistyped")
    stream = worker(knn, topics, dead_letter_topic=topics.dead, kafka={"max_block_ms": 2000})
    with pytest.raises(recokit.RecokitError, match=f"no topic '{mistyped}'"):
        stream.run()
    assert mistyped not in topics.producer().list_topics(timeout=60).topics


def test_a_consumer_that_has_stalled_shows_in_health_and_is_replaced(knn, topics, monkeypatch, caplog):
    def paused_after_seek(consumer, partition, offset):
        seek(consumer, partition, offset)
        if not paused:
            consumer.pause(partition)
            paused.append(partition.partition)

    seek, paused, clicks = Consumer.seek, [], random_clicks(100)
    monkeypatch.setattr(Consumer, "seek", paused_after_seek)
    monkeypatch.setattr(watch, "STALL_SECONDS", 8.0)
    send(topics, clicks)
    with running(worker(knn, topics)) as stream:
        assert_answered(topics, clicks, offline(knn, clicks))
        wait_for(lambda: stream.engine.live.health.status == "ok")
    assert f"kafka: records have waited unread in {topics.clicks}{paused}" in caplog.text
