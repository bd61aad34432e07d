"""The note beside each part of a split, which says how the whole log was read."""

import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from recokit.data.logs.sources import READING_SUFFIX, is_database
from recokit.data.reading import Reading
from recokit.errors import RecokitError

log = logging.getLogger("recokit")


@dataclass(frozen=True)
class Origin:
    reading: Reading  # of the whole log, whose events a model of this part will be served
    columns: dict[str, str]  # the part's own, by role

    @staticmethod
    def path_beside(part: str | os.PathLike[str]) -> Path:
        return Path(f"{os.fspath(part)}{READING_SUFFIX}").expanduser()

    def write(self, path: Path) -> None:
        note = {"columns": self.columns, "reading": self.reading.as_json()}
        path.write_text(json.dumps(note, indent=1), encoding="utf-8")

    @classmethod
    def of(cls, source: object) -> Self | None:
        """None unless the source is a file with such a note."""
        if not isinstance(source, str | os.PathLike) or is_database(source):
            return None
        if not (path := cls.path_beside(source)).is_file():
            return None
        log.info(f"{path} says how to read this log")
        try:
            note = json.loads(path.read_bytes())
            return cls(Reading.from_json(note["reading"]), dict(note["columns"]))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise RecokitError(f"{path} is damaged: delete it, or run recokit split again") from None
