"""What a log holds, and what training will make of it."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from recokit.data.items import ItemFacts
from recokit.data.logs.reading import Log
from recokit.data.names import usual
from recokit.data.sessions import Sessions
from recokit.support.arrays import Ints

# Nobody keeps up more than a click a second for this many clicks.
_HURRIED_CLICKS = 30
_BOTS_SHOWN = 5


def summarise(log: Log, table: ItemFacts | None) -> dict[str, Any]:
    sessions, lengths = log.sessions, log.sessions.lengths
    counts = np.bincount(sessions.items)
    read = np.minimum(lengths, sessions.click_limit)
    median, p90, p99 = np.quantile(lengths, [0.5, 0.9, 0.99], method="lower").tolist()
    bots = _likely_bots(sessions)
    return {
        "events": len(sessions.items),
        "sessions": len(sessions),
        "items": int(np.count_nonzero(counts)),
        "items_seen_once": int((counts == 1).sum()),
        "categories": _categories(sessions),
        "item_table": _coverage(table, set(sessions.item_ids)) if table else None,
        "event_types": log.event_counts,
        "time_span": _time_span(sessions),
        "session_length": {
            "mean": round(float(lengths.mean()), 2),
            "median": median,
            "p90": p90,
            "p99": p99,
            "max": int(lengths.max()),
        },
        "repeat_rate": round(_repeats(sessions) / max(1, sessions.examples), 4),
        "left_out": {"unusable_rows": log.unusable_rows, "other_event_types": log.other_events},
        "placeholders": log.placeholders,
        "idle_minutes": sessions.reading.idle_minutes,
        "filters": {
            "one_click_sessions": int((lengths == 1).sum()),
            "click_limit": sessions.click_limit,
            "clicks_over_limit": int((lengths - read).sum()),
        },
        "training_examples": int((read - 1).sum()),
        "likely_bots": {
            "sessions": len(bots),
            "events": int(lengths[bots].sum()),
            "longest": [
                {"session_id": sessions.session_ids[bot], "events": int(lengths[bot])}
                for bot in bots[:_BOTS_SHOWN].tolist()
            ],
        },
    }


def _categories(sessions: Sessions) -> int | None:
    if sessions.attributes is None or not (found := usual(sessions.attributes.columns, "category")):
        return None
    return sessions.attributes[found[0]].drop_nulls().n_unique()


def _coverage(table: ItemFacts, clicked: set[str]) -> dict[str, int | None]:
    table.check(clicked)
    listed = table.allowed
    return {
        "listed": None if listed is None else len(listed),
        "new": len((listed or frozenset()) - clicked),
        "ruled_out": len(clicked - ((clicked if listed is None else listed) - table.blocked)),
    }


def _repeats(sessions: Sessions) -> int:
    """Clicks on an item that the session has clicked before."""
    pairs = np.repeat(np.arange(len(sessions)) * len(sessions.item_ids), sessions.lengths) + sessions.items
    pairs.sort()
    return int((pairs[1:] == pairs[:-1]).sum())


def _time_span(sessions: Sessions) -> dict[str, Any] | None:
    if sessions.times is None:
        return None
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    first, last = (epoch + timedelta(seconds=float(time)) for time in (sessions.times.min(), sessions.times.max()))
    return {
        "first": first.isoformat(timespec="seconds"),
        "last": last.isoformat(timespec="seconds"),
        "days": round((last - first) / timedelta(days=1), 2),
    }


def _likely_bots(sessions: Sessions) -> Ints:
    """Sessions too long or too fast for a person, longest first."""
    lengths = sessions.lengths
    likely = lengths > sessions.click_limit
    # Times that are whole minutes or days say nothing about speed.
    if sessions.times is not None and (sessions.times % 60).any():
        seconds = sessions.times[sessions.offsets[1:] - 1] - sessions.times[sessions.offsets[:-1]]
        likely |= (lengths >= _HURRIED_CLICKS) & (seconds < lengths - 1)
    bots = np.flatnonzero(likely)
    return bots[np.argsort(-lengths[bots], kind="stable")]
