"""How often an answer holds the next click."""
