"""Kafka, SQL session state and HTTP around a Recommender."""
