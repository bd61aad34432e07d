"""The examples of a log: a prefix of a session, and a later click of it to predict."""

from typing import NamedTuple

import numpy as np

from recokit.support.arrays import Floats, Ints, Mask, ranges

GOAL_REACH = 32  # a goal is predicted from at most this many of the prefixes before it


class Examples(NamedTuple):
    """As places among the log's clicks, in the order of `lasts`."""

    lasts: Ints  # the prefix's last click
    targets: Ints

    def take(self, chosen: Ints | Mask) -> "Examples":
        return Examples(self.lasts[chosen], self.targets[chosen])


def next_clicks(offsets: Ints) -> Examples:
    lasts = ranges(offsets[:-1], np.diff(offsets) - 1)
    return Examples(lasts, lasts + 1)


def later_goals(offsets: Ints, is_goal: Mask) -> Examples:
    """Each prefix, with each event of the goal's type that the session goes on to."""
    goals = np.flatnonzero(is_goal)
    before = np.minimum(goals - offsets[np.searchsorted(offsets, goals, "right") - 1], GOAL_REACH)
    examples = Examples(ranges(goals - before, before), np.repeat(goals, before))
    return examples.take(np.argsort(examples.lasts, kind="stable"))


def replay_order(times: Floats | None, clicks: int) -> Ints:
    """The clicks in the order in which they came: by time, or else as the log has them."""
    return np.arange(clicks) if times is None else np.argsort(times, kind="stable")
