"""The memory of recent sessions, and what they say about candidates."""
