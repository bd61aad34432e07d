"""Watch a stream answer clicks, with no Kafka installed: python examples/kafka_demo.py [MODEL]

It starts the test broker inside confluent-kafka (part of recokit's dev extra), trains on the generated demo shop
unless it is given a model of that shop, and replays a few visits.
"""

import json
import logging
import sys
import tempfile
import threading

from confluent_kafka import Consumer, Producer, TopicPartition

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.kafka_stream import KafkaStream
from recokit.filters import Filters


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recokit").setLevel(logging.INFO)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    past, today = recokit.demo_shop().split(newest=5)
    model = recokit.load(sys.argv[1]) if len(sys.argv) > 1 else recokit.Recommender().fit(past)

    shop = Producer({"test.mock.num.brokers": 1, "log_level": 0})  # the broker lives as long as this producer
    (broker,) = shop.list_topics(timeout=10).brokers.values()
    servers = f"{broker.host}:{broker.port}"
    page = Consumer({"bootstrap.servers": servers, "group.id": "page", "fetch.wait.max.ms": 10})
    partitions = shop.list_topics("recommendations", timeout=10).topics["recommendations"].partitions
    page.assign([TopicPartition("recommendations", partition, 0) for partition in partitions])

    with tempfile.TemporaryDirectory() as folder:
        stream = KafkaStream(
            Engine(model, k=3, filters=Filters(exclude="seen")),
            servers,
            "clicks",
            "recommendations",
            state=f"sqlite:///{folder}/state.db",
            from_beginning=True,
            kafka={"api_version": (2, 3)},  # only the test broker needs this
        )
        worker = threading.Thread(target=stream.run)
        worker.start()
        try:
            for number, visit in enumerate(today, 1):
                session = f"visitor-{number}"
                for item in visit:
                    shop.produce("clicks", json.dumps({"session_id": session, "item_id": item}), session)
                    message = page.poll(60) or sys.exit("no answer came")
                    offers = [each["item_id"] for each in json.loads(message.value())["recommendations"]]
                    print(f"{session} clicked {item}  ->  {', '.join(offers)}")
        finally:
            stream.stop()
            worker.join()
            page.close()


if __name__ == "__main__":
    main()
