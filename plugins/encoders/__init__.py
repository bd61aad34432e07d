"""Encoders turn a sequence of item vectors into one state a click."""
