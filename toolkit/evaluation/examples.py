"""The examples of a log: a prefix of a session, and a later click of it to predict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recokit.data.ids import label
from recokit.support.arrays import Floats, Ints, Mask, ranges

GOAL_REACH = 32  # a goal is predicted from at most this many of the prefixes before it


class Examples(NamedTuple):
    """As places among the log's clicks, in the order of `lasts`."""

    lasts: Ints  # the prefix's last click
    targets: Ints

    def take(self, chosen: Ints | Mask) -> "Examples":
        return Examples(self.lasts[chosen], self.targets[chosen])


class Question(NamedTuple):
    """What an evaluation asks. The defaults are the benchmarks' protocol."""

    replay: bool = False  # each click is learned once it has been predicted
    exclude: str | Sequence[str] = ()  # "current", "seen" or ids
    goal: str | None = None  # the targets are later events of this type, and not next clicks
    last: bool = False  # only each session's last example counts

    def examples(self, offsets: Ints, items: Ints, events: Ints | None, event_types: Sequence[str]) -> Examples:
        """Of a log whose clicks have these `items`, and these `events`, which are indices into `event_types`."""
        examples, owners = next_clicks(offsets), owners_of(offsets)
        if self.goal is not None:
            codes = [code for code, name in enumerate(event_types) if name == label(self.goal)]
            examples = later_goals(offsets, np.isin([] if events is None else events, codes))
            if self.exclude == "seen":  # the question is then what else the session goes on to
                examples = examples.take(first_clicks(offsets, items)[examples.targets] > examples.lasts)
        if self.last:
            examples = examples.take(np.diff(owners[examples.lasts], append=len(offsets)) > 0)
        return examples


def owners_of(offsets: Ints) -> Ints:
    """[clicks]: the session of each."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def first_clicks(offsets: Ints, items: Ints) -> Ints:
    """[clicks]: the place at which the session first clicked that item."""
    pairs = owners_of(offsets) * (int(items.max(initial=0)) + 1) + items
    _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
    return firsts[places]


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
