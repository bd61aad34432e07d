"""Groups of test examples, and how sure a mean over them is."""

import numpy as np

from recokit.data.sessions import Sessions
from recokit.support.arrays import Floats, Ints, Mask, ranges

RESAMPLES = 300


def clicks_by_item(sessions: Sessions) -> dict[str, int]:
    clicks = np.bincount(sessions.items, minlength=len(sessions.item_ids)).tolist()
    return {item: count for item, count in zip(sessions.item_ids, clicks, strict=True) if count}


def slices(test: Sessions, popularity: dict[str, int]) -> dict[str, dict[str, Mask]]:
    """Masks over the examples. Empty groups are left out."""
    places = ranges(np.zeros(len(test), np.int64), test.lengths)
    owners = np.repeat(np.arange(len(test)), test.lengths)
    repeat = np.ones(len(places), np.bool_)
    repeat[np.unique(owners * len(test.item_ids) + test.items, return_index=True)[1]] = False
    clicks = np.array([popularity.get(item, 0) for item in test.item_ids])[test.items]
    # The head, the middle and the tail each hold about a third of the training clicks.
    ordered = np.sort(list(popularity.values()))
    tail, middle = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() * np.array([1 / 3, 2 / 3]))]
    groups = {
        "Clicks so far": {
            "1": places == 1,
            "2 to 3": (places >= 2) & (places <= 3),
            "4 to 7": (places >= 4) & (places <= 7),
            "8 or more": places >= 8,
        },
        "Popularity of the next item": {
            "unseen": clicks == 0,
            "tail": (clicks > 0) & (clicks <= tail),
            "middle": (clicks > tail) & (clicks <= middle),
            "head": clicks > middle,
        },
        "Repeat or new": {"repeat": repeat, "new": ~repeat},
    }
    return {
        title: {label: mask[places > 0] for label, mask in group.items() if mask[places > 0].any()}
        for title, group in groups.items()
    }


def interval(values: Floats, owners: Ints) -> dict[str, float]:
    """The mean and its 95% interval. Whole sessions are resampled, because a session's examples are not independent."""
    sessions = np.unique(owners, return_inverse=True)[1]
    sums, sizes, rng = np.bincount(sessions, values), np.bincount(sessions), np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    low, high = np.quantile([sums[drawn].sum() / sizes[drawn].sum() for drawn in draws], [0.025, 0.975])
    return {"mean": round(float(values.mean()), 4), "low": round(float(low), 4), "high": round(float(high), 4)}
