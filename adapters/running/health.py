"""What is wrong right now, for a health endpoint and the log."""

import logging

log = logging.getLogger("recokit")


class Health:
    """A fault stops the answers. A warning does not: the last good model or item table is still serving."""

    def __init__(self) -> None:
        self.ready = False
        self._faults: dict[str, str] = {}
        self._warnings: dict[str, str] = {}

    def fail(self, part: str, message: str) -> None:
        log.warning("%s: %s", part, message)
        self._faults[part] = message

    def warn(self, part: str, message: str) -> None:
        if self._warnings.get(part) != message:
            log.warning("%s: %s", part, message)
        self._warnings[part] = message

    def clear(self, *parts: str) -> None:
        for part in parts:
            if self._faults.pop(part, None) or self._warnings.pop(part, None):
                log.info("%s: working again", part)

    @property
    def problems(self) -> dict[str, str]:
        return self._warnings | self._faults

    @property
    def status(self) -> str:
        if self._faults:
            return "down"
        if not self.ready:
            return "starting"
        return "degraded" if self._warnings else "ok"

    def report(self, model: str) -> tuple[int, dict[str, object]]:
        """(HTTP status, body)"""
        status = self.status
        code = 200 if status in ("ok", "degraded") else 503
        return code, {"status": status, "model": model, "problems": self.problems}
