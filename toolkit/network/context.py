"""What the encoder is told about a click besides its item: its gap in time and its event type, each one-hot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recokit.data.batch import Batch
from recokit.data.catalogue import VIEW

GAP_EDGES = np.array([3, 10, 30, 90, 300, 1800])  # seconds; each range between them has a column
GAP_COLUMNS = len(GAP_EDGES) + 1
# Shares of the training sessions that are shown without times, and without types as well: some callers have no more.
UNTIMED_SHARE, BARE_SHARE = 0.35, 0.2


def context_columns(sessions: Batch) -> int:
    """How many a network needs for this log. A view has no column, so a bare id is all zeros."""
    other_types = len(sessions.catalogue.event_types[VIEW + 1 :])
    return GAP_COLUMNS + other_types if other_types or (sessions.gaps > 0).any() else 0


def click_context(batch: Batch, columns: int, kind: type[np.generic] = np.float32) -> NDArray[Any]:
    """[clicks, columns]"""
    context = np.zeros((len(batch["item"]), columns), kind)
    if columns:
        timed, typed = np.flatnonzero(~np.isnan(batch.gaps)), np.flatnonzero(batch["event"] != VIEW)
        context[timed, np.searchsorted(GAP_EDGES, batch.gaps[timed])] = 1
        context[typed, GAP_COLUMNS + batch["event"][typed] - (VIEW + 1)] = 1
    return context
