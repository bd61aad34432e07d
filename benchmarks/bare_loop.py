"""The least that a stream can do with kafka-python: consume, JSON, produce, flush. Arguments: SERVERS CLICKS ANSWERS"""

import json
import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

servers, clicks, answers = sys.argv[1:]
shared = {"bootstrap_servers": servers, "metrics_enabled": False}
consumer = KafkaConsumer(**shared, isolation_level="read_committed", fetch_max_wait_ms=100)
producer = KafkaProducer(**shared, linger_ms=100, batch_size=128 * 1024)
consumer.assign([TopicPartition(clicks, partition) for partition in consumer.partitions_for_topic(clicks)])
consumer.seek_to_beginning()
while True:
    for records in consumer.poll(1000, 500).values():
        for record in records:
            source = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
            producer.send(answers, json.dumps(json.loads(record.value) | {"source": source}).encode(), record.key)
    producer.flush()
