"""From ragged sessions to the padded blocks that an encoder reads, and back."""

import numpy as np

from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel

CALL_COST = 32  # starting a call costs about as much as encoding this many clicks
CLICKS_AT_ONCE = 256  # so that a block's layers stay in the processor's cache


@kernel
def groups(offsets: Ints) -> list[Ints]:
    """The non-empty sessions, longest first, cut wherever padding would cost more than another call."""
    lengths = offsets[1:] - offsets[:-1]
    order, alike = np.argsort(-lengths, kind="mergesort"), np.bincount(lengths)
    found: list[Ints] = []
    start, count = 0, np.count_nonzero(lengths)
    while start < count:
        longest, end, padding = lengths[order[start]], start + 1, 0
        while end < count and (end - start) * longest < CLICKS_AT_ONCE:
            length = lengths[order[end]]
            if length < lengths[order[end - 1]]:
                padding += alike[length] * (longest - length)
                if padding > CALL_COST:
                    break
            end += 1
        found.append(order[start:end])
        start = end
    return found


@kernel
def gather(vectors: Floats, clicks: Ints, context: Floats, offsets: Ints, group: Ints) -> tuple[Ints, Floats]:
    """(rows [sessions, clicks] padded with -1, each one's vector and then its `context`)"""
    rows = np.full((len(group), offsets[group[0] + 1] - offsets[group[0]]), -1, np.int32)
    items = np.zeros((len(group), rows.shape[1], vectors.shape[1] + context.shape[1]), np.float32)
    for place, session in enumerate(group):
        for click, row in enumerate(clicks[offsets[session] : offsets[session + 1]]):
            rows[place, click] = row
            for column in range(vectors.shape[1]):
                items[place, click, column] = vectors[row, column]
            for column in range(context.shape[1]):
                items[place, click, vectors.shape[1] + column] = context[offsets[session] + click, column]
    return rows, items


@kernel
def scatter(found: Floats, offsets: Ints, group: Ints, queries: Floats, boosts: Floats) -> None:
    size = queries.shape[1]
    for place, session in enumerate(group):
        for column in range(size):
            queries[session, column] = found[place, column]
        for click in range(offsets[session], min(offsets[session + 1], len(boosts))):
            boosts[click] = found[place, size + click - offsets[session]]
