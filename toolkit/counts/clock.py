"""The time that counts fade by. It follows the clicks' own times, but no few visitors can move it."""

from typing import NamedTuple, Self

import numpy as np

from recokit.counts.fading import DAY, HOUR
from recokit.support.arrays import Floats, Mask
from recokit.support.kernels import kernel

WITNESSES = 9  # the time is the median of this many visits' starts
LONGEST_PAUSE = 6 * HOUR  # an outage, or a jump in the times, fades the counts by no more than this
UNTIMED_LOG = 7 * DAY  # what a training log without times is taken to span


class Clock(NamedTuple):
    seconds: float  # since the first training click
    stamp: float  # the time of day that `seconds` stands for; NaN if the training log had no times
    pace: float  # seconds between visits, for those without a time
    witnesses: Floats  # [WITNESSES]: the latest visits' starts, oldest first

    @classmethod
    def started(cls, starts: Floats) -> Self:
        """For a training log whose visits start at these times."""
        timed = starts[np.isfinite(starts)]
        span = float(np.subtract(*np.quantile(timed, [0.95, 0.05]))) if len(timed) else 0.0
        first = float(np.median(timed[:WITNESSES])) if span else np.nan
        return cls(0.0, first, (span or UNTIMED_LOG) / max(len(starts), 1), np.full(WITNESSES, first))


@kernel
def ticked(clock: Clock, times: Floats, starts: Mask) -> tuple[Clock, Floats]:
    """(the clock after these clicks, its seconds at each). Only a click that `starts` a visit moves it."""
    seconds, stamp, witnesses, readings = clock.seconds, clock.stamp, clock.witnesses.copy(), np.zeros(len(times))
    for click, time in enumerate(times):
        if starts[click] and (np.isnan(time) or np.isnan(stamp)):
            seconds += clock.pace
        elif starts[click]:
            for place in range(WITNESSES - 1):
                witnesses[place] = witnesses[place + 1]
            witnesses[-1] = time
            agreed = np.sort(witnesses)[WITNESSES // 2]
            if agreed > stamp or agreed < stamp - LONGEST_PAUSE:  # a small step back is only clicks out of order
                seconds, stamp = seconds + min(max(agreed - stamp, 0), LONGEST_PAUSE), agreed
        readings[click] = seconds
    return Clock(seconds, stamp, clock.pace, witnesses), readings
