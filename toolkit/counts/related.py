"""Adds the items with the most votes to each session's candidates, and gives every candidate its counts."""

from typing import NamedTuple

import numpy as np

from recokit.counts import tally as t
from recokit.counts.fetching import SESSIONS_AT_ONCE, fetch_neighbours
from recokit.counts.ledger import fetch_lines, line_of
from recokit.counts.ring import LAST_SEEN, SESSIONS, SINCE_START, TREND_SPANS, TRENDS, WRAP, Memory
from recokit.counts.tally import Tally, clear, slot_for
from recokit.counts.votes import Voters, count_votes
from recokit.data.batch import NO_CLICK, Moments
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask
from recokit.support.best import keep_best
from recokit.support.kernels import kernel, step

# The columns after the votes.
POPULARITY, FIRST_TREND = t.VOTES, t.VOTES + 1
VOTERS, LEARNING = FIRST_TREND + len(TREND_SPANS), FIRST_TREND + len(TREND_SPANS) + 1
COLUMNS = LEARNING + 1

RECENT_PULL = 4  # how much more a recent or live vote counts in choosing candidates
FADED = 20  # time constants, after which a trend is as good as zero
WARMED_UP = 1000  # live clicks, after which a model is wholly a learning one


class Wanted(NamedTuple):
    retrieved: int  # a session's own items that stand past this many candidates have each taken one of the places
    places: int
    voters: Voters


@kernel
def count_related(
    memory: Memory, live: int, clicks: Ints, offsets: Ints, moments: Moments, found: Ints, allowed: Mask | None,
    wanted: Wanted, tally: Tally,
) -> tuple[Ints, Floats]:  # fmt: skip
    """(`found` and then the related items, their [COLUMNS, sessions, candidates]). `live` clicks have been recorded."""
    rows = np.full((len(found), found.shape[1] + wanted.places), NO_ROW, np.int32)
    out, pulls = np.zeros((COLUMNS, *rows.shape), np.float32), np.zeros(wanted.places, np.float32)
    for session in range(len(rows)):
        if session % SESSIONS_AT_ONCE == 0:
            coming = offsets[session : session + SESSIONS_AT_ONCE + 1]
            fetch_neighbours(memory, live, clicks, coming, wanted.voters.usual)
        learned, own = min(moments.learned[session], live), clicks[offsets[session] : offsets[session + 1]]
        fetch_lines(memory.items, own)
        fetch_lines(memory.items, found[session])
        size = 0
        while size < found.shape[1] and found[session, size] != NO_ROW:
            rows[session, size] = found[session, size]
            size = slot_for(tally, found[session, size])  # so the candidate in column c has slot c + 1
        own_visit = _visit(memory, moments.own[session], live)
        voters = count_votes(memory, memory.live_from + learned, own, own_visit, wanted.voters, tally)
        places = wanted.places
        for slot in range(wanted.retrieved + 1, size + 1):
            places -= tally.votes[slot, t.WEIGHT] > 0
        size += _strongest(memory, learned, size, allowed, tally, rows[session, size : size + max(places, 0)], pulls)
        for column in range(size):
            _describe(memory, learned, rows[session, column], tally, out, session, column)
        out[VOTERS, session], out[LEARNING, session] = voters, min(1, learned / WARMED_UP)
        clear(tally)
    return rows, out


@step
def _visit(memory: Memory, own_click: int, live: int) -> int:
    """Where the session's own visit starts in the ring: it must not vote for itself."""
    if own_click == NO_CLICK or own_click >= live:
        return NO_CLICK
    at = memory.live_from + own_click
    return at - memory.ring[at & WRAP, SINCE_START]  # type: ignore[no-any-return]


@step
def _strongest(
    memory: Memory, learned: int, listed: int, allowed: Mask | None, tally: Tally, best: Ints, pulls: Floats
) -> int:
    """Fill `best` from the slots after the `listed` ones, and return how many there were."""
    size, votes = 0, tally.votes
    for slot in range(listed + 1, tally.used[0] + 1):
        row, recent = tally.marks[slot, t.ROW], votes[slot, t.WITH_LATELY] + votes[slot, t.LIVE]
        pull = votes[slot, t.NEIGHBOURS] + votes[slot, t.AHEAD] + RECENT_PULL * recent
        if pull == 0 or (size == len(best) and (size == 0 or pull <= pulls[size - 1])):
            continue
        if memory.items[line_of(memory.items, row, learned), SESSIONS] > 0 and (allowed is None or allowed[row]):
            size = keep_best(best, pulls, size, row, pull)
    return size


@step
def _describe(memory: Memory, learned: int, row: int, tally: Tally, out: Floats, session: int, column: int) -> None:
    for vote in range(t.VOTES):
        out[vote, session, column] = tally.votes[tally.slot_of[row], vote]
    line = line_of(memory.items, row, learned)
    out[POPULARITY, session, column] = memory.items[line, SESSIONS]
    idle = (memory.live_from + learned - memory.items[line, LAST_SEEN]) / memory.horizon
    for trend, span in enumerate(TREND_SPANS):
        fade = np.exp(np.float32(-min(idle / span, FADED)))
        out[FIRST_TREND + trend, session, column] = memory.items[line, TRENDS + trend] * fade
