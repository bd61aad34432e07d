"""What the session did with a candidate, and how long it took."""

from pathlib import Path

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature
from recokit.data.catalogue import VIEW
from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel

TIME_COLUMNS = (
    Column("timed"),  # 1 if the last click's gap is known
    Column("gap", is_count=True),  # seconds between the last two clicks
    Column("dwell", "looked at for long", is_count=True),  # seconds that the session spent on the candidate
    Column("since", is_count=True),  # seconds since it last clicked the candidate
)
TIMED, GAP, DWELL, SINCE = range(len(TIME_COLUMNS))
LONGEST = 86_400.0  # seconds; a longer time says no more, and is likely a wrong one


class Events(Feature):
    """Carts, purchases and the time between clicks. It has columns only for what the training log had."""

    def fit(self, batch: Batch) -> None:
        self._is_timed = bool((batch.gaps > 0).any())

    def prepare(self, catalogue: Catalogue) -> None:
        types = catalogue.event_types[VIEW + 1 :]
        self.columns = [
            *(Column(f"had:{name}", f"its {name} event in this session") for name in types),  # on the candidate
            *(Column(f"last:{name}") for name in types),  # the type of the session's last event
            *(TIME_COLUMNS if self._is_timed else ()),
        ]
        self._types = len(types)

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        out = np.zeros((len(self.columns), *rows.shape), np.float32)
        if self._types:
            _describe_types(batch["item"], batch["event"], batch.offsets, rows, self._types, out)
        if self._is_timed:
            gaps = np.minimum(batch.gaps, LONGEST)
            _describe_times(batch["item"], gaps, batch.offsets, rows, out[-len(TIME_COLUMNS) :])
        return out

    def save(self, folder: Path) -> None:
        np.save(folder / "timed.npy", self._is_timed)

    def load(self, folder: Path) -> None:
        self._is_timed = bool(np.load(folder / "timed.npy"))


@kernel
def _describe_types(clicks: Ints, events: Ints, offsets: Ints, rows: Ints, types: int, out: Floats) -> None:
    for session in range(len(rows)):
        for click in range(offsets[session], offsets[session + 1]):
            if events[click] == VIEW:
                continue
            had = events[click] - (VIEW + 1)
            for column, row in enumerate(rows[session]):
                if row == clicks[click]:
                    out[had, session, column] = 1
            if click == offsets[session + 1] - 1:
                out[types + had, session] = 1


@kernel
def _describe_times(clicks: Ints, gaps: Floats, offsets: Ints, rows: Ints, out: Floats) -> None:
    for session in range(len(rows)):
        start, last, since = offsets[session], offsets[session + 1] - 1, 0.0
        if last <= start or np.isnan(gaps[last]):
            continue
        out[TIMED, session], out[GAP, session] = 1, gaps[last]
        for click in range(last - 1, start - 1, -1):
            dwell = 0.0 if np.isnan(gaps[click + 1]) else gaps[click + 1]
            since += dwell
            for column, row in enumerate(rows[session]):
                if row == clicks[click]:
                    if out[DWELL, session, column] == 0 and row != clicks[last]:
                        out[SINCE, session, column] = since
                    out[DWELL, session, column] += dwell
