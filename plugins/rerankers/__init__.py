"""Rerankers reorder a shortlist."""
