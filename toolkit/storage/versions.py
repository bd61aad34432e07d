"""A model folder: `versions/<id>/` holds checksummed files, and `manifest.json` says which version is current.

Switching the manifest is the last step of a save, and one rename, so a reader sees a whole model or the one before.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from recokit.errors import RecokitError
from recokit.support.files import DRAFTS, replacing, synced

FORMAT = 1
MANIFEST, VERSIONS, CHECKPOINT, LOCK = "manifest.json", "versions", "checkpoint.npz", ".lock"
VERSION_ID = re.compile(r"\d{8}T\d{6}-[0-9a-f]{8}")
T = TypeVar("T")


def check_writable(folder: Path) -> None:
    """Refuse a place that holds something other than a model, before any work is done."""
    if folder.is_dir() and (folder / MANIFEST).exists():
        _manifest(folder)
    elif folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise RecokitError(f"{folder} exists and is not a model folder: choose another place")
    parent = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise RecokitError(f"cannot write to {folder}: choose another place")


def publish(folder: Path, write: Callable[[Path], None]) -> str:
    """Have `write` fill a new version, make it current, and keep the previous one for `rollback`."""
    check_writable(folder)
    version = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"
    place = folder / VERSIONS / version
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        place.mkdir(parents=True)
        try:
            write(place)
            files = {p.relative_to(place).as_posix(): _checksum(synced(p)) for p in place.rglob("*") if p.is_file()}
        except BaseException:
            shutil.rmtree(place)
            raise
        previous = _manifest(folder)["current"] if (folder / MANIFEST).exists() else None
        _switch(folder, {"version": version, "files": files}, previous)
        for old in place.parent.iterdir():
            if VERSION_ID.fullmatch(old.name) and old.name not in (version, previous and previous["version"]):
                shutil.rmtree(old, ignore_errors=True)
    return version


def read(folder: Path, load: Callable[[Path, str], T]) -> T:
    """Check the current version's files and `load` them."""
    while True:
        current = _manifest(folder)["current"]
        try:
            return load(_verified(folder, current), current["version"])
        except (RecokitError, OSError, RuntimeError):
            # Two saves during one load remove the version being read; then there is a newer one to read.
            if current_version(folder) == current["version"]:
                raise


def current_version(folder: str | Path) -> str:
    return str(_manifest(Path(folder))["current"]["version"])


def rollback(folder: str | Path) -> str:
    """Swap the current version and the previous one."""
    folder = Path(folder)
    _manifest(folder)
    with FileLock(folder / LOCK):
        manifest = _manifest(folder)
        if manifest["previous"] is None:
            raise RecokitError(f"{folder} has been saved only once, so it has no previous model")
        _verified(folder, manifest["previous"])
        _switch(folder, manifest["previous"], manifest["current"])
    return str(manifest["previous"]["version"])


def _switch(folder: Path, current: dict[str, Any], previous: dict[str, Any] | None) -> None:
    text = json.dumps({"format": FORMAT, "current": current, "previous": previous}, indent=1)
    with replacing(folder / MANIFEST) as draft:
        draft.write_text(text)


def _is_ours(path: Path) -> bool:
    if path.name == VERSIONS:
        return path.is_dir() and all(VERSION_ID.fullmatch(child.name) for child in path.iterdir())
    return path.name in (MANIFEST, CHECKPOINT, LOCK) or path.name.startswith(DRAFTS)


def _manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        if (folder / CHECKPOINT).is_file():
            raise RecokitError(f"{folder} holds an unfinished training: run the same `recokit train` with --resume")
        raise RecokitError(f"{folder} is not a model folder: give the folder that `recokit train --out` wrote")
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        newer = manifest["format"] > FORMAT
        entries = [] if newer else [manifest["current"], *filter(None, [manifest["previous"]])]
        whole = all(VERSION_ID.fullmatch(entry["version"]) and entry["files"].keys() for entry in entries)
    except (ValueError, TypeError, KeyError, AttributeError):
        newer = whole = False
    if newer:
        raise RecokitError(f"{folder} has format {manifest['format']} and this recokit reads {FORMAT}: upgrade recokit")
    if not whole:
        raise RecokitError(
            f"{folder / MANIFEST} is damaged or is not a model's: copy the model again or use another folder"
        )
    return manifest


def _verified(folder: Path, entry: dict[str, Any]) -> Path:
    place: Path = folder / VERSIONS / entry["version"]
    for name, checksum in entry["files"].items():
        if not (place / name).is_file() or _checksum(place / name) != checksum:
            raise RecokitError(f"{place / name} is missing or damaged: copy the model again, roll it back or retrain")
    return place


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
