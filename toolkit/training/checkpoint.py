"""The last finished epoch, kept beside the model but never read as one."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.settings.recipe import Recipe
from recokit.storage.versions import CHECKPOINT
from recokit.support.files import replacing

Arrays = dict[str, list[Any]]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # a digest of the settings and the clicks
    resume: bool

    @classmethod
    def at(cls, folder: Path, recipe: Recipe, sessions: Sessions, resume: bool) -> "Checkpoint":
        digest = hashlib.sha256(json.dumps(recipe.settings()).encode() + sessions.digest())
        if resume and not (folder / CHECKPOINT).is_file():
            raise RecokitError(f"{folder} holds no unfinished training: run without --resume")
        return cls(folder / CHECKPOINT, digest.hexdigest(), resume)

    def write(self, notes: dict[str, Any], groups: Arrays) -> None:
        header = json.dumps({"run": self.run, "notes": notes, "sizes": {name: len(g) for name, g in groups.items()}})
        arrays = {f"{name}{i}": array for name, group in groups.items() for i, array in enumerate(group)}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as draft:
            np.savez(draft, header=header, **arrays)

    def read(self) -> dict[str, Any]:
        """The notes and the groups together."""
        try:
            with np.load(self.path) as stored:
                header = json.loads(str(stored["header"]))
                groups = {name: [stored[f"{name}{i}"] for i in range(size)] for name, size in header["sizes"].items()}
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise RecokitError(f"{self.path} is damaged: run without --resume to start again") from error
        if header["run"] != self.run:
            raise RecokitError(f"{self.path} is from other data or settings: repeat those, or run without --resume")
        return {**header["notes"], **groups}
