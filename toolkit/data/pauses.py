"""What the pauses between a log's clicks tell: how long a session may rest, and where the log ends."""

from dataclasses import replace

import numpy as np

from recokit.data.reading import IDLE_MINUTES, Reading
from recokit.support.arrays import Floats, Ints

_DAY = 86_400
_PAUSES_AWAITED = 0.999  # a live session is not kept for the very longest, which one wrong clock can set
_STRAY_SHARE = 0.01
_STRAY_SHARE_OF_FEW, _FEW_STRAYS = 0.1, 10  # in a small log, one wrong clock makes more than that share


def with_pauses(reading: Reading, times: Floats | None, offsets: Ints) -> Reading:
    """If sessions with an id of their own go on after the usual idle time, then no pause ends one."""
    if times is None:
        return reading
    minutes = np.delete(np.diff(times), offsets[1:-1] - 1) / 60
    if not (minutes > IDLE_MINUTES).any():
        return reading
    long_pause = float(np.quantile(minutes, _PAUSES_AWAITED, method="higher"))
    return replace(reading, idle_minutes=None, long_pause_minutes=max(IDLE_MINUTES, long_pause))


def end_of(times: Floats) -> float:
    """The last time, leaving out a few that follow a silence over twice as long as any in the body of the log."""
    strays = max(_STRAY_SHARE * len(times), min(_STRAY_SHARE_OF_FEW * len(times), _FEW_STRAYS))
    days, counts = np.unique((times // _DAY).astype(np.int32), return_counts=True)
    silences, before = np.diff(days), np.cumsum(counts)[:-1]
    is_late = len(times) - before <= strays
    usual = silences[(before > strays) & ~is_late].max(initial=1)
    breaks = np.flatnonzero(is_late & (silences > 2 * usual))
    return float(times[times < (int(days[breaks[0]]) + 1) * _DAY].max() if len(breaks) else times.max())
