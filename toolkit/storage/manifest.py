"""`manifest.json`: which of a folder's versions is current, and which came before it."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from recokit.errors import RecokitError
from recokit.support.files import replacing

FORMAT = 2
MANIFEST = "manifest.json"
VERSION_ID = re.compile(r"\d{8}T\d{6}-[0-9a-f]{8}")


@dataclass(frozen=True)
class Entry:
    version: str
    files: dict[str, str]  # the SHA-256 of each, by its path inside the version

    def __post_init__(self) -> None:
        if not (VERSION_ID.fullmatch(self.version) and self.files.keys()):
            raise ValueError(self.version)


@dataclass(frozen=True)
class Manifest:
    current: Entry
    earlier: list[Entry]  # in the order in which rollbacks reach them
    withdrawn: list[Entry]  # by rollbacks since the last save, the latest one's first

    @property
    def versions(self) -> set[str]:
        return {entry.version for entry in (self.current, *self.earlier, *self.withdrawn)}

    def write(self, folder: Path) -> None:
        with replacing(folder / MANIFEST) as draft:
            draft.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1))

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            if stored["format"] > FORMAT:
                raise RecokitError(
                    f"{folder} has format {stored['format']} and this recokit reads {FORMAT}: upgrade recokit"
                )
            if stored["format"] == 1:
                stored |= {"earlier": filter(None, [stored["previous"]]), "withdrawn": []}
            earlier, withdrawn = ([Entry(**entry) for entry in stored[name]] for name in ("earlier", "withdrawn"))
            return cls(Entry(**stored["current"]), earlier, withdrawn)
        except RecokitError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise RecokitError(
                f"{folder / MANIFEST} is damaged or is not a model's: copy the model again or use another folder"
            ) from error
