"""The Kafka client's side of a stream worker."""
