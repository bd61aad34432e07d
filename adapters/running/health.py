"""What is wrong right now, for a health endpoint and the log."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from time import monotonic

log = logging.getLogger("recokit")

STUCK_SECONDS = 15.0  # a batch takes milliseconds, and gives up on Kafka after 10 s


class Health:
    """A fault stops the answers. A warning does not: the last good model or item table is still serving."""

    def __init__(self) -> None:
        self.ready = False
        self._faults: dict[str, str] = {}
        self._warnings: dict[str, str] = {}
        self._working_since: dict[int, float] = {}  # by thread

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around a batch. One that does not end raises no error, so only the clock can tell."""
        self._working_since[get_ident()] = monotonic()
        try:
            yield
        finally:
            del self._working_since[get_ident()]

    def fail(self, part: str, message: str) -> None:
        log.warning("%s: %s", part, message)
        self._faults[part] = message

    def warn(self, part: str, message: str) -> None:
        if self._warnings.get(part) != message:
            log.warning("%s: %s", part, message)
        self._warnings[part] = message

    def clear(self, *parts: str) -> None:
        for part in parts:
            if any([self._faults.pop(part, None), self._warnings.pop(part, None)]):
                log.info("%s: working again", part)

    @property
    def problems(self) -> dict[str, str]:
        return self._warnings | self._faults | self._stuck()

    @property
    def status(self) -> str:
        if self._faults or self._stuck():
            return "down"
        if not self.ready:
            return "starting"
        return "degraded" if self._warnings else "ok"

    def report(self, model: str) -> tuple[int, dict[str, object]]:
        """(HTTP status, body)"""
        status = self.status
        code = 200 if status in ("ok", "degraded") else 503
        return code, {"status": status, "model": model, "problems": self.problems}

    def _stuck(self) -> dict[str, str]:
        seconds = monotonic() - min(self._working_since.copy().values(), default=math.inf)
        return {"progress": f"one batch has been in hand for {seconds:.0f} s"} if seconds > STUCK_SECONDS else {}
