"""Running a stream on Kafka, feeding it clicks and checking its answers."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from serving import pairs, wait_for

from recokit.adapters.engine import Engine
from recokit.adapters.kafka.options import parse_options
from recokit.adapters.kafka_stream import KafkaStream
from recokit.adapters.state.store import State
from recokit.filters import Filters


def command(topics, *more, model="model", defaults=False):
    """Without the `defaults`, it learns nothing and excludes nothing, like `model.recommend`."""
    return [
        *("stream", model, "-k", 5, "--bootstrap-servers", topics.broker.servers, "--group", topics.group),
        *("--input-topic", topics.clicks, "--output-topic", topics.output, "--dead-letter-topic", topics.dead),
        *(f"--kafka={option}" for option in topics.broker.options),
        "--from-beginning",
        *(more if defaults else ("--no-learn", "--exclude", "none", *more)),
    ]


def worker(model, topics, servers=None, kafka=None, clicks=None, **settings):
    options = parse_options(topics.broker.options) | (kafka or {})
    settings = {"group": topics.group, "from_beginning": True, "kafka": options} | settings
    engine = Engine(model, k=5, learn=False, filters=Filters("none"), clicks=clicks)
    return KafkaStream(engine, servers or topics.broker.servers, topics.clicks, topics.output, **settings)


@contextmanager
def running(stream):
    """Whatever ends the stream is raised here."""
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(stream.run)
        try:
            wait_for(lambda: stream.engine.live.health.ready or run.done())
            yield stream
        finally:
            stream.stop()
            run.result()


def sample(stream, metric):
    return stream.engine.metrics.registry.get_sample_value(f"recokit_{metric}")


def partition_of(session, partitions):
    return int(session[1:]) % partitions


def send(topics, clicks, partitions=2, **config):
    """Returns the place of each click."""
    events = [{"session_id": session, "item_id": item} for session, item in clicks]
    records = [(partition_of(each["session_id"], partitions), each["session_id"], each) for each in events]
    return [(record[0], offset) for record, offset in zip(records, topics.send(records, **config), strict=True)]


def place(answer):
    return answer["source"]["partition"], answer["source"]["offset"]


def wait_for_answers(topics, clicks):
    wait_for(lambda: len({place(answer) for answer in list(topics.answers)}) >= clicks)


def assert_answered(topics, clicks, expected, partitions=2, places=None):
    """Every click has an answer, and every answer, repeats too, is the expected one."""
    wait_for_answers(topics, len(clicks))
    if places is None:
        offsets = defaultdict(count)
        places = [(where, next(offsets[where])) for where in (partition_of(each, partitions) for each, _ in clicks)]
    wanted = {at: (*click, result) for at, click, result in zip(places, clicks, expected, strict=True)}
    for answer in list(topics.answers):
        assert (answer["session_id"], answer["item_id"], pairs(answer)) == wanted[place(answer)]


def assert_stored_once(url, topics, clicks, model, offsets=None):
    """`offsets` is how many the topic has used, if not one for each click."""
    state, offsets = State(url, topics.group), offsets or len(clicks)
    wait_for(lambda: sum(at.next_offset for at in state.positions(topics.clicks).values()) == offsets)
    for session in {session for session, _ in clicks}:
        stored = [click.item_id for click in state.session(session)]
        assert stored == [item for owner, item in clicks if owner == session][-model.max_clicks :]
    state.engine.dispose()
