"""Merges candidates by row and gives each its features. Training and serving both come through here."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from recokit.counts.ring import (
    LAST_SEEN,
    SESSIONS,
    SINCE_START,
    TRAINED,
    TREND_SPANS,
    TRENDS,
    WRAP,
    Tables,
    record,
)
from recokit.counts.votes import AHEAD, LIVE, NEIGHBOURS, ROW, VOTES, WITH_LATELY, Tally, clear, count_votes, slot_for
from recokit.support.arrays import Floats, Ints, Mask
from recokit.support.prefetch import prefetch

FEATURES = (
    *VOTES,
    "popularity",  # sessions that clicked the candidate
    "trend_slow",  # the same, fading over a quarter of the training log
    "trend",  # over a sixteenth
    "trend_fast",  # over a sixty-fourth
    "repeats",  # its clicks in this session
    "recency",  # 1 if it is the last click, 1/2 if the one before, and so on
    "followed_here",  # times that it came right after the last item in this session
    "first",  # 1 if it is the earliest of the session's clicks that are read
    "length",  # clicks in this session
    "repeat_share",  # share of them that were repeats
    "last_repeats",  # and how many were on the last item
    "match",  # the network's logit, less the log-sum-exp over the shortlist
    "boost",  # what the copy head adds to that for an item already clicked
    "logit",  # the network's logit as it is
    "like_last",  # dot product with the last item's vector
    "like_previous",  # and with the one before
    "like_session",  # its mean over the latest clicks, the later ones counting more
    "like_any",  # and its largest
    "confidence",  # the network's best probability on this shortlist
    "voters",  # sessions that voted through the last click
    "trained",  # sessions with the candidate that the model was trained on
    "last_trained",  # and with the last item
)
COLUMN = {name: column for column, name in enumerate(FEATURES)}
POPULARITY, TREND, _, _, REPEATS, RECENCY, FOLLOWED_HERE, FIRST = range(len(VOTES), COLUMN["length"])
LENGTH, REPEAT_SHARE, LAST_REPEATS = range(COLUMN["length"], COLUMN["match"])
MATCH, BOOST, LOGIT = range(COLUMN["match"], COLUMN["like_last"])
LIKE_LAST, LIKE_PREVIOUS, LIKE_SESSION, LIKE_ANY, CONFIDENCE = range(COLUMN["like_last"], COLUMN["voters"])
VOTERS, ITS_TRAINED, LAST_TRAINED = range(COLUMN["voters"], len(FEATURES))


@dataclass(frozen=True)
class Shortlist:
    """`shortlist["follows"]` is one of FEATURES, as [sessions, candidates]."""

    rows: Ints  # [sessions, candidates], -1 where there is none
    features: Floats  # [sessions, features, candidates]
    cold: Mask  # [sessions]: the model was trained on none of the session's items

    def __getitem__(self, feature: str) -> Floats:
        return self.features[:, COLUMN[feature]]

    @property
    def network(self) -> Floats:
        """The first stage's log-probabilities."""
        return self["match"] + self["boost"]


@njit(cache=True, nogil=True, error_model="numpy")
def add_counts(
    tables: Tables, now: int, clicks: Ints, offsets: Ints, before: Ints, retrieved: Ints, allowed: Mask,
    neighbours: int, tally: Tally, rows: Ints, features: Floats,
) -> int:  # fmt: skip
    """Fill `rows` with retrieved, own and related items, and `features` with all that the network does not give.

    Where `before` is above -2 the session's last click is learned first. Returns the new `now`.
    """
    slot_of, marks, votes, _ = tally
    stats, width = tables.items, rows.shape[1]
    strength = np.zeros(width, np.float32)
    for session in range(len(rows)):
        own, chosen, out = clicks[offsets[session] : offsets[session + 1]], rows[session], features[session]
        own_visit = -1
        if before[session] >= -1:
            record(tables, now, own[-1], before[session])
            own_visit = now - tables.ring[now & WRAP, SINCE_START]
            now += 1

        size = 0
        for source in (retrieved[session], own):
            for row in source:
                if row >= 0 and slot_of[row] == 0 and (len(allowed) == 0 or allowed[row]):
                    slot_for(slot_of, marks, votes, row)  # so the slot of column c is c + 1
                    chosen[size] = row
                    size += 1
        voters = count_votes(tables, now, own, own_visit, neighbours, tally)
        fixed = size
        for slot in range(fixed + 1, marks[0, ROW] + 1):  # keep the strongest related items, by insertion
            pull = votes[slot, NEIGHBOURS] + votes[slot, AHEAD] + 4 * (votes[slot, WITH_LATELY] + votes[slot, LIVE])
            if pull == 0 or fixed == width or (size == width and pull <= strength[-1]):
                continue
            if stats[marks[slot, ROW], SESSIONS] > 0 and (len(allowed) == 0 or allowed[marks[slot, ROW]]):
                size = min(size + 1, width)
                at = size - 1
                while at > fixed and strength[at - 1] < pull:
                    strength[at], chosen[at] = strength[at - 1], chosen[at - 1]
                    at -= 1
                strength[at], chosen[at] = pull, marks[slot, ROW]

        for column in range(size):
            row = chosen[column]
            out[POPULARITY, column], out[ITS_TRAINED, column] = stats[row, SESSIONS], stats[row, TRAINED]
            if not neighbours:
                continue
            for vote in range(len(VOTES)):
                out[vote, column] = votes[slot_of[row], vote]
            idle = (now - stats[row, LAST_SEEN]) / tables.horizon
            for i in range(len(TREND_SPANS)):
                out[TREND + i, column] = stats[row, TRENDS + i] * np.exp(np.float32(-min(idle / TREND_SPANS[i], 20)))
        repeats = last_repeats = 0
        for click, row in enumerate(own):
            column = slot_of[row] - 1
            if row >= 0 and column < fixed:
                repeats += out[REPEATS, column] > 0
                last_repeats += row == own[-1]
                out[REPEATS, column] += 1
                out[RECENCY, column] = 1 / (len(own) - click)
                out[FIRST, column] += click == 0
                out[FOLLOWED_HERE, column] += click > 0 and own[click - 1] == own[-1]
        last_trained = stats[own[-1], TRAINED] if len(own) and own[-1] >= 0 else 0
        for column in range(width):
            out[LENGTH, column], out[REPEAT_SHARE, column] = len(own), repeats / max(len(own), 1)
            out[LAST_REPEATS, column], out[LAST_TRAINED, column] = last_repeats, last_trained
            out[VOTERS, column] = voters
        clear(tally)
    return now


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def add_network(
    vectors: Floats, clicks: Ints, offsets: Ints, queries: Floats, boosts: Floats,
    compared: int, rows: Ints, features: Floats,
) -> None:  # fmt: skip
    """Fill in the network's features. `clicks` are those that it knows, and `boosts` lie beside them.

    A candidate's vector is compared with those of the latest `compared` clicks.
    """
    for session in range(len(rows)):
        start, end, query, out = offsets[session], offsets[session + 1], queries[session], features[session]
        if start == end:
            continue
        worst, best = np.float32(1e30), np.float32(-1e30)
        for column, row in enumerate(rows[session]):
            if not 0 <= row < len(vectors):
                continue
            coming = np.intp(vectors.ctypes.data) + rows[session, (column + 4) % rows.shape[1]] * vectors.strides[0]
            for line in range(0, vectors.strides[0], 64):  # the rows are scattered, and waiting for them is the cost
                prefetch(coming + line)
            logit = out[LOGIT, column] = _dot(vectors[row], query) + vectors[row, -1] * query[-1]
            likes, weights, most = 0.0, 0.0, np.float32(-1e30)
            for back in range(min(end - start, compared)):
                like = _dot(vectors[row], vectors[clicks[end - 1 - back]])
                likes, weights, most = likes + like / (1 + back), weights + 1 / (1 + back), max(most, like)
                if back == 0:
                    out[LIKE_LAST, column] = like
                if back <= 1:
                    out[LIKE_PREVIOUS, column] = like
            if compared:
                out[LIKE_SESSION, column], out[LIKE_ANY, column] = likes / weights, most
            if out[REPEATS, column] and len(boosts):
                odds = 1e-30
                for click in range(start, end):
                    odds += np.exp(min(boosts[click], 60)) if clicks[click] == row else 0
                out[BOOST, column] = np.log(odds)
            worst, best = min(worst, logit), max(best, logit + out[BOOST, column])
        if worst == np.float32(1e30):
            continue
        total = np.float32(0)
        for column, row in enumerate(rows[session]):
            if not 0 <= row < len(vectors):
                out[LOGIT, column] = worst  # the network has no opinion on an item that it never saw
            else:
                total += np.exp(out[LOGIT, column] + out[BOOST, column] - best)
        shift = best + np.log(total)
        for column in range(rows.shape[1]):
            out[MATCH, column], out[CONFIDENCE, column] = out[LOGIT, column] - shift, 1 / total


@njit(cache=True, fastmath=True, inline="always")
def _dot(one: Floats, other: Floats) -> np.float32:
    """Without the last column, which is the bias."""
    total = np.float32(0)
    for i in range(len(one) - 1):
        total += one[i] * other[i]
    return total
