"""Reading and writing click logs."""

from recokit.logs.reading import read_sessions

__all__ = ["read_sessions"]
