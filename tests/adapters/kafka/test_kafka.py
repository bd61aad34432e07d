"""The stream against a broker over TCP and real databases: through every fault, each click is answered as offline."""

import ctypes
import json
import threading
from collections import Counter
from contextlib import closing, contextmanager

import crashing_worker
import pytest
from brokers import PRODUCE_REQUEST, TOPIC_AUTHORIZATION_FAILED, MockBroker, Topics, start_broker
from serving import ITEMS, NOON, offline, pairs, random_clicks, small_model, wait_for, web

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.kafka.options import parse_options
from recokit.adapters.kafka_stream import KafkaStream
from recokit.adapters.state.store import State

pytest_plugins = ["serving_fixtures"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the default state is a file in the current folder


@pytest.fixture
def broker():
    with closing(start_broker()) as broker:
        yield broker


@pytest.fixture
def topics(broker):
    with closing(Topics(broker)) as topics:
        yield topics


def options(broker):
    # The mock takes a whole session timeout over each rebalance. A real broker allows no less than 6 s.
    timeout = 2000 if isinstance(broker, MockBroker) else 6000
    return [*broker.options, f"session_timeout_ms={timeout}", "heartbeat_interval_ms=200"]


def command(topics, *more, model="model"):
    return [
        *("stream", model, "-k", 5, "--bootstrap-servers", topics.broker.servers, "--group", topics.group),
        *("--input-topic", topics.clicks, "--output-topic", topics.output, "--dead-letter-topic", topics.dead),
        *(f"--kafka={option}" for option in options(topics.broker)),
        *("--from-beginning", *more),
    ]


def worker(model, topics, **settings):
    settings = {
        "group": topics.group,
        "from_beginning": True,
        "kafka": parse_options(options(topics.broker)),
    } | settings
    return KafkaStream(Engine(model, k=5), topics.broker.servers, topics.clicks, topics.output, **settings)


@contextmanager
def running(stream):
    thread = threading.Thread(target=stream.run)
    thread.start()
    try:
        wait_for(lambda: stream.engine.live.health.ready)
        yield stream
    finally:
        stream.stop()
        thread.join()


def partition_of(session, partitions):
    return int(session[1:]) % partitions


def send(topics, clicks, partitions=2, **config):
    events = [{"session_id": session, "item_id": item, "timestamp": NOON} for session, item in clicks]
    topics.send([(partition_of(each["session_id"], partitions), each["session_id"], each) for each in events], **config)


def place(answer):
    return answer["source"]["partition"], answer["source"]["offset"]


def wait_for_answers(topics, count):
    wait_for(lambda: len({place(answer) for answer in list(topics.answers)}) >= count)


def assert_answered(topics, clicks, expected, partitions=2):
    """Every click has an answer, and every answer, repeats too, is the expected one."""
    wait_for_answers(topics, len(clicks))
    offsets, wanted = Counter(), {}
    for (session, item), result in zip(clicks, expected, strict=True):
        partition = partition_of(session, partitions)
        wanted[partition, offsets[partition]] = session, item, result
        offsets[partition] += 1
    for answer in topics.answers:
        assert (answer["session_id"], answer["item_id"], pairs(answer)) == wanted[place(answer)]


def assert_stored_once(url, topics, clicks, model):
    state = State(url, topics.group)
    wait_for(lambda: sum(position.next_offset for position in state.positions(topics.clicks).values()) == len(clicks))
    for session in {session for session, _ in clicks}:
        stored = [click.item_id for click in state.session(session)]
        assert stored == [item for owner, item in clicks if owner == session][-model.max_clicks :]
    state.engine.dispose()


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


def test_the_default_model_learns_over_kafka_as_it_does_offline(model_folder, shop, topics, spawn):
    clicks = random_clicks(300, sessions=40, items=[*shop.item_ids[:30], "new-1", "new-2"])
    send(topics, clicks, partitions=1)
    spawn(*command(topics, "--learn", model=model_folder))
    expected = offline(recokit.load(model_folder), clicks, learn=True)
    wait_for_answers(topics, len(clicks))
    for answer in topics.answers:
        wanted = expected[answer["source"]["offset"]]
        assert dict(pairs(answer)) == pytest.approx(dict(wanted), abs=1e-4)
    assert any(item.startswith("new-") for answer in topics.answers for item, _ in pairs(answer))


@pytest.mark.parametrize(("state_url", "learn"), [("sqlite", True), ("postgres", False)], indirect=["state_url"])
def test_kill_9_at_each_step_loses_and_doubles_nothing(knn, topics, spawn, state_url, learn):
    partitions = 1 if learn else 2  # what is learned depends on the order, which only one partition fixes
    clicks = random_clicks(4000, sessions=500, items=[*ITEMS, "new"])
    send(topics, clicks, partitions)
    arguments = command(topics, "--state", state_url, *["--learn"] * learn)
    process = spawn(*arguments, program=[crashing_worker.__file__])
    process.wait_for(lambda: process.log.count("killed after") == len(crashing_worker.STEPS))
    assert_stored_once(state_url, topics, clicks, knn)
    process.stop()
    assert_answered(topics, clicks, offline(knn, clicks, learn=learn), partitions)
    assert len(topics.answers) > len(clicks)  # some of the crashes did come between an answer and its commit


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


def test_a_broker_outage_shows_in_health_and_is_outlasted(knn, broker, topics, spawn):
    clicks = random_clicks(200)
    send(topics, clicks[:100])
    process = spawn(*command(topics))
    wait_for_answers(topics, 100)
    broker.call("broker_set_down", 1)
    process.wait_for(lambda: "kafka" in process.health()["problems"])
    assert web.get(f"{process.url}/health").status_code == 503
    broker.call("broker_set_up", 1)
    send(topics, clicks[100:])
    assert_answered(topics, clicks, offline(knn, clicks))
    process.wait_for(lambda: process.health()["status"] == "ok")


def test_a_failed_produce_is_retried_and_learned_once(knn, broker, topics, spawn, tmp_path):
    clicks = random_clicks(200)
    send(topics, clicks, partitions=1)
    broker.call(
        "push_request_errors_array",
        PRODUCE_REQUEST,
        ctypes.c_size_t(2),
        (ctypes.c_int * 2)(*[TOPIC_AUTHORIZATION_FAILED] * 2),
    )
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


def test_clicks_sent_one_by_one_are_answered_in_batches(knn, topics):
    clicks, sizes = random_clicks(200), []
    send(topics, clicks, partitions=1, **{"batch.num.messages": 1})
    stream = worker(knn, topics)
    answer = knn.recommend_batch
    expected = offline(knn, clicks)
    knn.recommend_batch = lambda sessions, *more, **options: (
        sizes.append(len(sessions)) or answer(sessions, *more, **options)
    )
    with running(stream):
        assert_answered(topics, clicks, expected, partitions=1)
    assert max(sizes) > 1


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
        click(["i2"]),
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


@pytest.mark.parametrize("refilled", [3, 30])
def test_a_recreated_topic_stops_the_worker(knn, topics, refilled):
    send(topics, random_clicks(10), partitions=1)
    with running(worker(knn, topics)):
        wait_for_answers(topics, 10)
    with closing(MockBroker()) as other, closing(Topics(other, name=topics.group)) as recreated:
        send(recreated, random_clicks(refilled), partitions=1)
        with pytest.raises(recokit.RecokitError, match=r"recreated or rewound.*new --group"):
            worker(knn, recreated).run()
        assert not recreated.answers


def test_clicks_that_retention_dropped_stop_the_worker(knn, broker, topics):
    broker.call("cluster_bootstraps")  # only the mock drops records after 5 MB
    with running(worker(knn, topics)):
        pass
    topics.send([(0, None, b" " * 500_000)] * 14)
    with pytest.raises(recokit.RecokitError, match="dropped offsets 0 to"):
        worker(knn, topics).run()
