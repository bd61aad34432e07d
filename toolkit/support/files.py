"""Replaces a file or an empty folder all at once, so that a reader or a crash never meets half of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from recokit.errors import RecokitError

DRAFTS = ".recokit-"
CLAIM = ".claim"  # the suffix of a file beside a draft's folder, which its writer keeps locked


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path in a temporary folder. What is written there takes the place of `path` if nothing fails."""
    target = path.resolve()
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise RecokitError(f"cannot write {path}: choose a place in a folder that exists and that you may write to")
    for claim in list(target.parent.glob(f"{DRAFTS}*{CLAIM}")):
        remove_if_abandoned(claim.with_suffix(""))
    with _claimed(target.parent / f"{DRAFTS}{secrets.token_hex(8)}", wait=True) as folder:
        folder.mkdir(mode=0o700)
        draft = folder / path.name
        yield draft
        if draft.is_file():
            synced(draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def remove_if_abandoned(drafts: Path) -> None:
    """A process that is killed leaves its draft's folder behind, but the system frees its lock."""
    with suppress(OSError), _claimed(drafts, wait=False):  # it is in use, or another user's
        pass


def locked(path: Path, wait: bool = True) -> AbstractContextManager[object]:
    """Excludes other threads and processes. Without `wait`, it raises TimeoutError if one has the lock."""
    from filelock import FileLock  # here, because it imports asyncio, which reading a model does without

    return FileLock(path, blocking=wait)


def refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise RecokitError(f"cannot write {path}, which is a folder: move it, or write elsewhere")


def synced(path: Path) -> Path:
    with path.open("r+b") as file:  # Windows flushes only a handle that may write
        os.fsync(file.fileno())
    return path


@contextmanager
def _claimed(folder: Path, wait: bool) -> Iterator[Path]:
    """Holds the folder's lock, and then removes the folder and the lock."""
    claim = folder.with_name(folder.name + CLAIM)
    with ExitStack() as stack:
        stack.enter_context(locked(claim, wait))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            stack.close()  # Windows cannot remove an open file
            claim.unlink(missing_ok=True)
