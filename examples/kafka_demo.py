"""Watch a stream answer clicks on Apache Kafka.

It trains on the generated demo shop, unless it is given a model of that shop, and replays a few visits through two
topics of its own, which it deletes at the end.
"""

import argparse
import json
import logging
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.kafka_stream import KafkaStream
from recokit.filters import Filters

RUN = uuid.uuid4().hex[:8]
CLICKS, ANSWERS = f"demo-clicks-{RUN}", f"demo-recommendations-{RUN}"


@contextmanager
def throwaway_broker() -> Iterator[str]:
    sys.path.append(str(Path(__file__).resolve().parent.parent / "broker"))
    from local_kafka import LocalKafka

    with LocalKafka() as kafka:
        yield kafka.servers


@contextmanager
def streaming(model: recokit.Recommender, servers: str) -> Iterator[None]:
    with KafkaAdminClient(bootstrap_servers=servers) as admin, tempfile.TemporaryDirectory() as folder:
        admin.create_topics([CLICKS, ANSWERS])
        engine = Engine(model, k=3, filters=Filters(exclude="seen"))
        state = f"sqlite:///{folder}/state.db"
        stream = KafkaStream(engine, servers, CLICKS, ANSWERS, group=f"demo-{RUN}", state=state, from_beginning=True)
        worker = threading.Thread(target=stream.run)
        worker.start()
        try:
            yield
        finally:
            stream.stop()
            worker.join()
            admin.delete_topics([CLICKS, ANSWERS])


def browse(visits: Iterable[list[str]], servers: str) -> None:
    reading = {"bootstrap_servers": servers, "auto_offset_reset": "earliest", "consumer_timeout_ms": 120_000}
    with KafkaProducer(bootstrap_servers=servers) as shop, KafkaConsumer(ANSWERS, **reading) as page:
        for number, visit in enumerate(visits, 1):
            session = f"visitor-{number}"
            for item in visit:
                shop.send(CLICKS, json.dumps({"session_id": session, "item_id": item}).encode(), session.encode())
                answer = next(page, None) or sys.exit("no answer came")
                offers = [each["item_id"] for each in json.loads(answer.value)["recommendations"]]
                print(f"{session} clicked {item}  ->  {', '.join(offers)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--bootstrap-servers", help="such as 127.0.0.1:9092 after `make kafka`; default: start one")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recokit").setLevel(logging.INFO)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    past, today = recokit.demo_shop().split(newest=5)
    model = recokit.load(options.model) if options.model else recokit.Recommender().fit(past)
    broker = nullcontext(options.bootstrap_servers) if options.bootstrap_servers else throwaway_broker()
    with broker as servers, streaming(model, servers):
        browse(today, servers)


if __name__ == "__main__":
    main()
