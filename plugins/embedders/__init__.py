"""Embedders give each item its starting vector."""
