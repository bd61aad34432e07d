"""Items that look like the session's, by their attributes."""

import numpy as np

from recokit.contracts import Batch, Search, Source
from recokit.support.arrays import NO_ROW, Ints
from recokit.support.kernels import kernel

PLACES = (48, 12, 6)  # for the lookalikes of the last item, of the one before, and of the one before that


class Lookalikes(Source):
    """Proposes items with like attributes, new ones included. Without an item table it proposes nothing."""

    def propose(self, batch: Batch, search: Search) -> Ints:
        lookalikes = batch.catalogue.lookalikes
        if lookalikes is None:
            return search.found[:, :0]
        latest = _latest_items(batch["item"], batch.offsets, len(batch.catalogue.offered))
        likely = lookalikes.of(np.maximum(latest, 0)).likely  # [sessions, len(PLACES), some]
        likely[latest == NO_ROW] = NO_ROW
        return np.hstack([likely[:, back, :places] for back, places in enumerate(PLACES)])


@kernel
def _latest_items(clicks: Ints, offsets: Ints, described: int) -> Ints:
    """[sessions, len(PLACES)]: distinct rows below `described`, the last first."""
    latest = np.full((len(offsets) - 1, len(PLACES)), NO_ROW, np.int32)
    for session in range(len(latest)):
        size = 0
        for row in clicks[offsets[session] : offsets[session + 1]][::-1]:
            if size < len(PLACES) and row < described and row not in latest[session]:
                latest[session, size] = row
                size += 1
    return latest
