"""Retrievers find the items nearest to a query."""
