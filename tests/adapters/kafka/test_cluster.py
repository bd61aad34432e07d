"""A cluster's ordinary bad days, on three Apache Kafka brokers, while clicks keep coming."""

import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain

import pytest
from brokers import Topics
from kafka_streams import assert_answered, assert_stored_once, command, place, running, sample, worker
from leaders import move_leaders
from serving import ITEMS, offline, wait_for

from recokit.adapters.state.store import DEFAULT_STATE

pytest_plugins = ["serving_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.cluster]

NODES = (1, 2, 3)


@pytest.fixture(scope="module")
def cluster(start_kafka):
    return start_kafka(len(NODES), settings={"auto.leader.rebalance.enable": "false"})


@pytest.fixture
def broker(cluster):
    cluster.local.start(*NODES)
    return cluster


class Shop:
    """Sends clicks to each of `partitions`, and remembers them."""

    def __init__(self, topics, partitions):
        self.topics, self.partitions = topics, partitions
        self._clicks, self._places = [], []
        self._producer, self._chance = topics.producer(), random.Random(0)

    def click(self):
        records = []
        for partition in self.partitions:
            # Sessions stay short, so that the state holds them whole.
            session, item = f"s{partition}-{len(self._clicks) // 30}", self._chance.choice(ITEMS)
            records.append((partition, session, {"session_id": session, "item_id": item}))
            self._clicks.append((session, item))
        self._places += zip(self.partitions, self.topics.send(records, self._producer), strict=True)

    def click_until(self, condition):
        wait_for(lambda: self.click() or condition())

    def click_during(self, action, *arguments):
        with ThreadPoolExecutor(1) as thread:
            done = thread.submit(action, *arguments)
            self.click_until(done.done)
            done.result()

    def await_answers(self):
        """Until a click that is sent now to each partition has been answered."""
        self.click()
        latest = set(self._places[-len(self.partitions) :])
        self.click_until(lambda: latest <= {place(answer) for answer in list(self.topics.answers)})

    def assert_each_click_counted_once(self, model, state=DEFAULT_STATE):
        assert_stored_once(state, self.topics, self._clicks, model)
        assert_answered(self.topics, self._clicks, offline(model, self._clicks), places=self._places)


def status(stream):
    return stream.engine.live.health.status


def await_copies(broker):
    def complete():
        topics = broker.describe().values()
        return all(len(each.isrs) == len(each.replicas) for topic in topics for each in topic.partitions.values())

    wait_for(complete)


def test_leaders_change_with_every_broker_up(knn, broker, caplog):
    with closing(Topics(broker, 3)) as topics, running(worker(knn, topics)) as stream:
        shop = Shop(topics, [0, 1, 2])
        for _ in NODES:
            shop.await_answers()
            shop.click_during(move_leaders, broker.servers, topics.clicks, topics.output)
        shop.await_answers()
        shop.assert_each_click_counted_once(knn)
        wait_for(lambda: status(stream) == "ok" and sample(stream, "lag") == 0)
    assert "connecting again" not in caplog.text  # it was not the last resort that brought the answers back


def test_a_rolling_restart(knn, broker):
    with closing(Topics(broker, 3)) as topics, running(worker(knn, topics)) as stream:
        shop = Shop(topics, [0, 1, 2])
        for node in NODES:
            shop.click_during(await_copies, broker)
            shop.click_during(broker.stop, node)
            shop.await_answers()
            shop.click_until(lambda: status(stream) == "ok")
            shop.click_during(broker.start, node)
        shop.assert_each_click_counted_once(knn)


def test_an_offline_partition_is_reported_and_holds_up_no_other(knn, broker):
    with closing(Topics(broker, 2, clicks={"replica_assignment": [[1], [2]]})) as topics:
        shop = Shop(topics, [0, 1])
        with running(worker(knn, topics)) as stream:
            shop.await_answers()
            shop.assert_each_click_counted_once(knn)
            await_copies(broker)
            shop.partitions = [0]
            shop.click_during(broker.stop, 2, signal.SIGKILL)
            shop.click_until(lambda: status(stream) == "degraded")
            assert f"{topics.clicks}[1] has no leader" in stream.engine.live.health.problems["partitions"]
            shop.await_answers()
        with running(worker(knn, topics)) as stream:  # a worker can even start
            shop.await_answers()
            shop.click_until(lambda: status(stream) == "degraded")
            shop.click_during(broker.start, 2)
            shop.partitions = [0, 1]
            shop.await_answers()
            shop.click_until(lambda: status(stream) == "ok")
            shop.assert_each_click_counted_once(knn)


def test_an_offline_output_partition_is_reported_and_loses_nothing(knn, broker):
    unreplicated = {"replica_assignment": [[1], [2]]}
    with closing(Topics(broker, 2, answers=unreplicated)) as topics, running(worker(knn, topics)) as stream:
        shop, health = Shop(topics, [0, 1]), stream.engine.live.health
        shop.await_answers()
        shop.assert_each_click_counted_once(knn)
        await_copies(broker)
        shop.click_during(broker.stop, 2)
        shop.click_until(lambda: f"{topics.output}[1] did not acknowledge" in health.problems.get("kafka", ""))
        assert health.status == "down"
        shop.click_during(broker.start, 2)
        shop.click_until(lambda: health.status == "ok")
        shop.assert_each_click_counted_once(knn)


def held(process):
    lines = re.findall(r"Reading partitions \[(.*)\] of", process.log)
    return [int(partition) for partition in re.findall(r"\d+", lines[-1])] if lines else []


def test_workers_join_share_added_partitions_and_are_killed(knn, broker, spawn, postgres):
    def await_sharing(partitions, *workers):
        shop.click_until(lambda: all(map(held, workers)) and sorted(chain(*map(held, workers))) == partitions)
        shop.await_answers()
        shop.click_until(lambda: all(process.health()["status"] == "ok" for process in workers))

    state = postgres.new_database()
    with closing(Topics(broker, 2)) as topics:
        shop, arguments = Shop(topics, [0, 1]), command(topics, "--state", state)
        await_sharing([0, 1], first := spawn(*arguments))
        await_sharing([0, 1], first, second := spawn(*arguments))
        shop.click_during(broker.grow, topics.clicks, 4)
        shop.partitions = [0, 1, 2, 3]
        await_sharing(shop.partitions, first, second)
        await_sharing(shop.partitions, first, second, third := spawn(*arguments))
        first.kill()
        await_sharing(shop.partitions, second, third)
        second.stop()
        await_sharing(shop.partitions, third)
        shop.assert_each_click_counted_once(knn, state)
        assert "connecting again" not in first.log + second.log + third.log
