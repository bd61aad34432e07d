"""Comparing, tuning and reporting."""
