"""The network's features of each candidate."""

import numpy as np

from recokit.data.shortlist import REPEAT, SIMILAR, Column
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask
from recokit.support.kernels import kernel, step
from recokit.support.prefetch import CACHE_LINE, prefetch

COLUMNS = (
    Column("match", SIMILAR),  # the logit, less the log-sum-exp over the shortlist
    Column("boost", REPEAT),  # what the copy head adds to that for an item already clicked
    Column("logit", SIMILAR),  # as it is
    Column("like_last", SIMILAR),  # dot product with the last item's vector
    Column("like_previous", SIMILAR),  # and with the one before
    Column("like_session", SIMILAR),  # its mean over the latest clicks, the later ones counting more
    Column("like_any", SIMILAR),  # and its largest
    Column("confidence"),  # the best probability on this shortlist
    Column("borrowed"),  # 1 if the candidate has no click, and its vector is from its lookalikes
    Column("no_vector"),  # 1 if it has none at all; its logit is then the list's worst
)
MATCH, BOOST, LOGIT, LIKE_LAST, LIKE_PREVIOUS, LIKE_SESSION, LIKE_ANY, CONFIDENCE, BORROWED, NO_VECTOR = range(
    len(COLUMNS)
)
AHEAD = 4  # candidates between asking for a vector and using it; the rows are scattered, and waiting is the cost
LARGEST_BOOST = 60  # its exponential is still a float32
FAR = np.float32(1e30)


@kernel(fastmath=True)
def add_opinions(
    vectors: Floats, placed: Mask, trained: int, clicks: Ints, offsets: Ints, queries: Floats, boosts: Floats,
    compared: int, rows: Ints, out: Floats,
) -> None:  # fmt: skip
    """Fill `out` [COLUMNS, sessions, candidates]. `clicks` are those that are `placed`, and `boosts` lie beside them.

    A candidate's vector is compared with those of the latest `compared` clicks.
    """
    for session in range(len(rows)):
        start, end, listed, found = offsets[session], offsets[session + 1], rows[session], out[:, session]
        for column, row in enumerate(listed):
            has_vector = 0 <= row < len(placed) and placed[row]
            found[NO_VECTOR, column], found[BORROWED, column] = not has_vector, has_vector and row >= trained
            if has_vector and start < end:
                _fetch(vectors, listed[(column + AHEAD) % len(listed)])
                query = queries[session]
                found[LOGIT, column] = _dot(vectors[row], query) + vectors[row, -1] * query[-1]
                found[BOOST, column] = _boost(row, clicks[start:end], boosts[start:end])
                _compare(vectors, row, clicks[max(start, end - compared) : end], found, column)
        if start < end:
            _normalise(found)


@step
def _fetch(vectors: Floats, row: int) -> None:
    if row != NO_ROW:
        for line in range(0, vectors.strides[0], CACHE_LINE):
            prefetch(np.intp(vectors.ctypes.data) + row * vectors.strides[0] + line)


@step
def _dot(one: Floats, other: Floats) -> np.float32:
    """Without the last column, which is the bias."""
    total = np.float32(0)
    for i in range(len(one) - 1):
        total += one[i] * other[i]
    return total


@step
def _boost(row: int, clicks: Ints, boosts: Floats) -> float:
    """Each earlier click on the item adds its odds."""
    odds, is_repeat = 1 / FAR, False
    for click in range(len(boosts)):
        if clicks[click] == row:
            odds, is_repeat = odds + np.exp(min(boosts[click], LARGEST_BOOST)), True
    return np.log(odds) if is_repeat else 0.0


@step
def _compare(vectors: Floats, row: int, latest: Ints, found: Floats, column: int) -> None:
    likes, weights, most = 0.0, 0.0, -FAR
    for back in range(len(latest)):
        like = _dot(vectors[row], vectors[latest[-1 - back]])
        likes, weights, most = likes + like / (1 + back), weights + 1 / (1 + back), max(most, like)
        if back == 0:
            found[LIKE_LAST, column] = like
        if back <= 1:
            found[LIKE_PREVIOUS, column] = like
    if len(latest):
        found[LIKE_SESSION, column], found[LIKE_ANY, column] = likes / weights, most


@step
def _normalise(found: Floats) -> None:
    worst, best, total = FAR, -FAR, np.float32(0)
    for column in range(found.shape[1]):
        if not found[NO_VECTOR, column]:
            worst, best = min(worst, found[LOGIT, column]), max(best, found[LOGIT, column] + found[BOOST, column])
    if worst == FAR:
        return
    for column in range(found.shape[1]):
        if found[NO_VECTOR, column]:
            found[LOGIT, column] = worst
        else:
            total += np.exp(found[LOGIT, column] + found[BOOST, column] - best)
    shift = best + np.log(total)
    for column in range(found.shape[1]):
        found[MATCH, column], found[CONFIDENCE, column] = found[LOGIT, column] - shift, 1 / total
