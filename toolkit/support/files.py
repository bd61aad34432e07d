"""Replaces a file or an empty folder all at once, so that a reader or a crash never meets half of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from recokit.errors import RecokitError

DRAFTS = ".recokit-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path in a temporary folder. What is written there takes the place of `path` if nothing fails."""
    target = path.resolve()
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise RecokitError(f"cannot write {path}: choose a place in a folder that exists and that you may write to")
    with TemporaryDirectory(prefix=DRAFTS, dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        (synced(draft) if draft.is_file() else draft).replace(target)


def refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise RecokitError(f"cannot write {path}, which is a folder: move it, or write elsewhere")


def synced(path: Path) -> Path:
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return path
