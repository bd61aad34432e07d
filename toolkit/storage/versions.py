"""A model folder: `versions/<id>/` holds checksummed files, and `manifest.json` says which version is current.

Switching the manifest is the last step of a save, and one rename, so a reader sees a whole model or the one before.
"""

import hashlib
import logging
import os
import secrets
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from recokit.errors import RecokitError
from recokit.storage.manifest import MANIFEST, VERSION_ID, Entry, Manifest
from recokit.support.files import DRAFTS, locked, remove_if_abandoned, synced
from recokit.support.parallel import side_by_side

KEPT = 5  # versions, with the current one
VERSIONS, CHECKPOINT, LOCK = "versions", "checkpoint.npz", ".lock"
T = TypeVar("T")


def holds_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_writable(folder: Path) -> None:
    """Refuse a place that holds something other than a model, before any work is done."""
    if holds_model(folder):
        _manifest(folder)
    elif folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise RecokitError(f"{folder} exists and is not a model folder: choose another place")
    parent = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise RecokitError(f"cannot write to {folder}: choose another place")


def publish(folder: Path, write: Callable[[Path], None], parent: str | None = None) -> str:
    """Have `write` fill a new version, make it current, and keep the latest others for `rollback`.

    `parent` is the version that the model went on from. If the folder has moved on from that, the save is refused.
    """
    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / LOCK):
        old = _manifest(folder) if holds_model(folder) else None
        if old and parent and parent != old.current.version:
            raise RecokitError(
                f"this model went on from version {parent}, but {folder} has since moved to {old.current.version}, "
                "which saving would undo: run the warm start again"
            )
        earlier = [old.current, *old.earlier] if old else []
        new = Manifest(_written(folder, write), earlier[: KEPT - 1], withdrawn=[])
        new.write(folder)
        _tidy(folder, new)
    return new.current.version


def read(folder: Path, load: Callable[[Path, str], T]) -> T:
    """Check the current version's files and `load` them."""
    while True:
        current = _manifest(folder).current
        try:
            return load(_verified(folder, current), current.version)
        except (RecokitError, OSError, RuntimeError):
            # Saves during a load may remove the version being read; then there is a newer one to read.
            if current_version(folder) == current.version:
                raise


def current_version(folder: str | Path) -> str:
    return _manifest(Path(folder)).current.version


def rollback(folder: str | Path) -> str:
    """Go one version back, or further past any that is damaged."""
    folder = Path(folder)
    _manifest(folder)  # before the lock, which must leave no file in any other folder
    with locked(folder / LOCK):
        old = _manifest(folder)
        for place, entry in enumerate(old.earlier):
            if damaged := _damaged(folder, entry):
                logging.getLogger("recokit").warning("Passing over a version: %s is missing or damaged", damaged)
                continue
            Manifest(entry, old.earlier[place + 1 :], [old.current, *old.withdrawn]).write(folder)
            return entry.version
    raise RecokitError(f"{folder} has no previous model to go back to, so it stays at {old.current.version}")


def undo_rollback(folder: str | Path) -> str:
    folder = Path(folder)
    _manifest(folder)
    with locked(folder / LOCK):
        old = _manifest(folder)
        if not old.withdrawn:
            raise RecokitError(
                f"{folder} has not been rolled back since it was last saved, so there is nothing to undo"
            )
        entry, *withdrawn = old.withdrawn
        _verified(folder, entry)
        Manifest(entry, [old.current, *old.earlier], withdrawn).write(folder)
    return entry.version


def _written(folder: Path, write: Callable[[Path], None]) -> Entry:
    place = folder / VERSIONS / f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"
    place.mkdir(parents=True)
    try:
        write(place)
        files = [synced(path) for path in place.rglob("*") if path.is_file()]
        return Entry(place.name, {path.relative_to(place).as_posix(): _checksum(path) for path in files})
    except BaseException:
        shutil.rmtree(place)
        raise


def _tidy(folder: Path, manifest: Manifest) -> None:
    """Remove the versions that are no longer kept, and whatever killed saves left."""
    for place in (folder / VERSIONS).iterdir():
        if VERSION_ID.fullmatch(place.name) and place.name not in manifest.versions:
            shutil.rmtree(place, ignore_errors=True)
    for drafts in list(filter(Path.is_dir, folder.glob(f"{DRAFTS}*"))):
        remove_if_abandoned(drafts)


def _is_ours(path: Path) -> bool:
    if path.name == VERSIONS:
        return path.is_dir() and all(VERSION_ID.fullmatch(child.name) for child in path.iterdir())
    return path.name in (MANIFEST, CHECKPOINT, LOCK) or path.name.startswith(DRAFTS)


def _manifest(folder: Path) -> Manifest:
    if holds_model(folder):
        return Manifest.read(folder)
    if (folder / CHECKPOINT).is_file():
        raise RecokitError(f"{folder} holds an unfinished training: run the same `recokit train` with --resume")
    raise RecokitError(f"{folder} is not a model folder: give the folder that `recokit train --out` wrote")


def _verified(folder: Path, entry: Entry) -> Path:
    if damaged := _damaged(folder, entry):
        raise RecokitError(f"{damaged} is missing or damaged: copy the model again, roll it back or retrain")
    return folder / VERSIONS / entry.version


def _damaged(folder: Path, entry: Entry) -> Path | None:
    """The first file that is not as it was saved."""
    paths = [folder / VERSIONS / entry.version / name for name in entry.files]
    found = list(side_by_side(lambda path: _checksum(path) if path.is_file() else None, paths))
    return next(
        (path for path, now, saved in zip(paths, found, entry.files.values(), strict=True) if now != saved), None
    )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
