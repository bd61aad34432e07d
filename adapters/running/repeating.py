"""Work that is done again and again in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(work: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `work` on a thread of its own, with that pause before each call. Leaving waits for the call in hand."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            work()

    thread = threading.Thread(target=repeat, name=f"recokit-{work.__name__}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
