"""Reading and writing click logs: source -> tables -> events -> Sessions."""

from recokit.data.logs.reading import read_sessions
from recokit.data.logs.writing import write_recommendations

__all__ = ["read_sessions", "write_recommendations"]
