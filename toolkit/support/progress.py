"""Progress bars on standard error, shown on a terminal once the `recokit` logger is at INFO."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")


def track(steps: Iterable[T], label: str, total: int) -> Iterable[T]:
    console = Console(stderr=True)
    if not (console.is_terminal and logging.getLogger("recokit").isEnabledFor(logging.INFO)):
        return steps
    return progress.track(steps, label, total=total, console=console, transient=True, refresh_per_second=4)
