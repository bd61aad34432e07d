"""The tests run on an Apache Kafka of their own, or on the one at RECOKIT_TEST_KAFKA, or else on the mock."""

import os
from contextlib import ExitStack, closing

import pytest
from brokers import MockBroker, RealBroker, Topics
from local_kafka import LocalKafka, UnavailableError

_EAGER_HOUSEKEEPING = {
    "log.cleaner.backoff.ms": 100,
    "log.retention.check.interval.ms": 200,
    "log.initial.task.delay.ms": 0,
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the default state is a file in the current folder


@pytest.fixture(scope="module")
def start_kafka():
    """Starts an Apache Kafka that lasts for the tests of one file."""

    def start(*size, **options):
        try:
            local = stack.enter_context(LocalKafka(*size, **options))
        except UnavailableError as error:
            (pytest.fail if os.environ.get("RECOKIT_REQUIRE_KAFKA") else pytest.skip)(str(error))
        return RealBroker(local.servers, local)

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def apache_kafka(start_kafka):
    if servers := os.environ.get("RECOKIT_TEST_KAFKA"):
        with closing(RealBroker(servers)) as yours:
            yield yours
    else:
        yield start_kafka(settings=_EAGER_HOUSEKEEPING)


@pytest.fixture
def broker(request):
    with ExitStack() as stack:
        try:
            chosen = request.getfixturevalue("apache_kafka")
        except pytest.skip.Exception:
            chosen = stack.enter_context(closing(MockBroker()))
        yield chosen


@pytest.fixture
def topics(broker):
    with closing(Topics(broker)) as topics:
        yield topics
