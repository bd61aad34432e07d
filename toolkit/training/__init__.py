"""From sessions to a fitted pipeline."""
