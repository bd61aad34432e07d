"""Hides the start-up chatter of C++ libraries, some of which ignores every log level."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

STDERR = 2

_redirecting = threading.RLock()


@contextmanager
def silenced() -> Iterator[None]:
    """Discard all that the process writes to standard error. Only training may do that."""
    with _redirecting, Path(os.devnull).open("w") as nowhere:
        saved = os.dup(STDERR)
        os.dup2(nowhere.fileno(), STDERR)
        try:
            yield
        finally:
            os.dup2(saved, STDERR)
            os.close(saved)


def silenced_at_start() -> AbstractContextManager[None]:
    """`silenced` while the process has one thread. Once it has more, as a server does, their messages must be kept."""
    return silenced() if threading.active_count() == 1 else nullcontext()
