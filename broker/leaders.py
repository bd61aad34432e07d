"""Moving leaders while every broker is up, as an operator or Kafka's own balancing does."""

import time

from kafka import KafkaAdminClient, TopicPartition

_PREFERRED = 0  # the kind of election that picks a partition's first replica
_SECONDS = 120


def move_leaders(servers: str, *topics: str) -> None:
    """Hand each partition of these topics to another of its replicas, and wait until all have moved."""
    with KafkaAdminClient(bootstrap_servers=servers) as admin:

        def partitions() -> dict[TopicPartition, dict]:
            described = admin.describe_topics(list(topics))
            return {
                TopicPartition(topic["name"], each["partition_index"]): each
                for topic in described
                for each in topic["partitions"]
            }

        orders = {where: _leader_last(each) for where, each in partitions().items()}
        admin.alter_partition_reassignments(orders)
        deadline = time.monotonic() + _SECONDS
        while any(each["leader_id"] != orders[where][0] for where, each in partitions().items()):
            if time.monotonic() > deadline:
                raise TimeoutError("the leaders did not move")
            admin.elect_leaders(_PREFERRED, list(topics), raise_errors=False)
            time.sleep(0.2)


def _leader_last(partition: dict) -> list[int]:
    leader = partition["leader_id"]
    return [*(node for node in partition["replica_nodes"] if node != leader), leader]
