"""The session's own items."""

import numpy as np

from recokit.contracts import Batch, Column, Config, Feature, Search, Source
from recokit.data.shortlist import REPEAT
from recokit.support.arrays import NO_ROW, Floats, Ints
from recokit.support.kernels import kernel

COLUMNS = (
    Column("repeats", REPEAT, is_count=True),  # the candidate's clicks in this session
    Column("recency", REPEAT, is_count=True),  # 1 if it is the last click, 1/2 if the one before, and so on
    Column("followed_here", REPEAT, is_count=True),  # times that it came right after the last item in this session
    Column("first", REPEAT, is_count=True),  # 1 if it is the earliest of the session's clicks that are read
    Column("length", is_count=True),  # clicks in this session
    Column("repeat_share", is_count=True),  # share of them that were repeats of a candidate
    Column("last_repeats", is_count=True),  # and how many were on the last item, if that is a candidate
)
REPEATS, RECENCY, FOLLOWED_HERE, FIRST, LENGTH, REPEAT_SHARE, LAST_REPEATS = range(len(COLUMNS))


class SessionConfig(Config):
    unknown: bool = True
    """Whether an id that the model does not know counts as one of its own session's items."""


class OwnItems(Source, Feature):
    """Visitors often go back to what they have seen."""

    config: SessionConfig
    columns = COLUMNS

    def propose(self, batch: Batch, search: Search) -> Ints:
        return _listed(self._clicks(batch), batch.offsets)  # type: ignore[no-any-return]

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        out = np.zeros((len(COLUMNS), *rows.shape), np.float32)
        _describe(self._clicks(batch), batch.offsets, rows, out)
        return out

    def _clicks(self, batch: Batch) -> Ints:
        if self.config.unknown or not batch.strangers:
            return batch["item"]
        return np.where(batch["item"] < len(batch.catalogue), batch["item"], NO_ROW)


@kernel
def _listed(clicks: Ints, offsets: Ints) -> Ints:
    lengths = offsets[1:] - offsets[:-1]
    rows = np.full((len(lengths), lengths.max()), NO_ROW, np.int32)
    for session, length in enumerate(lengths):
        rows[session, :length] = clicks[offsets[session] : offsets[session + 1]]
    return rows


@kernel
def _describe(clicks: Ints, offsets: Ints, rows: Ints, out: Floats) -> None:
    for session in range(len(rows)):
        own, repeats, last_repeats = clicks[offsets[session] : offsets[session + 1]], 0, 0
        for click, row in enumerate(own):
            for column in range(rows.shape[1] if row != NO_ROW else 0):
                if rows[session, column] == row:
                    repeats += out[REPEATS, session, column] > 0
                    last_repeats += row == own[-1]
                    out[REPEATS, session, column] += 1
                    out[RECENCY, session, column] = 1 / (len(own) - click)
                    out[FIRST, session, column] += click == 0
                    out[FOLLOWED_HERE, session, column] += click > 0 and own[click - 1] == own[-1]
                    break
        out[LENGTH, session], out[LAST_REPEATS, session] = len(own), last_repeats
        out[REPEAT_SHARE, session] = repeats / max(len(own), 1)
