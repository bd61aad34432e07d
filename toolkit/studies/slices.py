"""Groups of test examples, and how sure a mean over them is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recokit.data.sessions import Sessions
from recokit.evaluation.examples import Examples, first_clicks, owners_of
from recokit.support.arrays import Floats, Ints, Mask

RESAMPLES = 300
BY_POPULARITY, NEW_ITEMS = "Popularity of the next item", "unseen"  # the group of targets that training never met


def slices(test: Sessions, examples: Examples, popularity: dict[str, int]) -> dict[str, dict[str, Mask]]:
    """Masks over the examples. Empty groups are left out."""
    lengths = examples.lasts + 1 - test.offsets[owners_of(test.offsets)[examples.lasts]]
    repeat = first_clicks(test.offsets, test.items)[examples.targets] <= examples.lasts
    clicks = np.array([popularity.get(item, 0) for item in test.item_ids])[test.items[examples.targets]]
    # The head, the middle and the tail each hold about a third of the training clicks.
    ordered = np.sort(list(popularity.values()))
    tail, middle = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() * np.array([1 / 3, 2 / 3]))]
    groups = {
        "Clicks so far": {
            "1": lengths == 1,
            "2 to 3": (lengths >= 2) & (lengths <= 3),
            "4 to 7": (lengths >= 4) & (lengths <= 7),
            "8 or more": lengths >= 8,
        },
        BY_POPULARITY: {
            NEW_ITEMS: clicks == 0,
            "tail": (clicks > 0) & (clicks <= tail),
            "middle": (clicks > tail) & (clicks <= middle),
            "head": clicks > middle,
        },
        "Repeat or new": {"repeat": repeat, "new": ~repeat},
    }
    return {title: {label: mask for label, mask in group.items() if mask.any()} for title, group in groups.items()}


def on_new_items(breakdown: Mapping[str, Any], metric: str) -> float | None:
    """None if the test has no such target."""
    group = breakdown[BY_POPULARITY].get(NEW_ITEMS)
    return float(group[metric]["mean"]) if group else None


def intervals(shares: Mapping[str, Floats], owners: Ints) -> dict[str, dict[str, float]]:
    """Each one's mean and 95% interval. Whole sessions are resampled, as a session's examples are not independent."""
    sessions, rng = np.unique(owners, return_inverse=True)[1], np.random.default_rng(0)
    sums, sizes = np.array([np.bincount(sessions, values) for values in shares.values()]), np.bincount(sessions)
    draws = (np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes)) for _ in range(RESAMPLES))
    lows, highs = np.quantile([sums @ times / (sizes @ times) for times in draws], [0.025, 0.975], axis=0).round(4)
    return {
        name: {"mean": round(float(values.mean()), 4), "low": float(low), "high": float(high)}
        for (name, values), low, high in zip(shares.items(), lows, highs, strict=True)
    }
