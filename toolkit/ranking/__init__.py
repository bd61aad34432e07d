"""The one path from a batch to answers."""
