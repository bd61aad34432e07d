"""How visitors lately came to an item, and whether they came back to it."""

from pathlib import Path

import numpy as np

from recokit.contracts import Batch, Column, Feature, LiveClicks
from recokit.counts.ledger import FIRST_ITEM, fetch_lines, keep_line, line_of, new_ledger, with_line_for
from recokit.data.batch import NO_CLICK
from recokit.support.arrays import Floats, Ints, Mask
from recokit.support.kernels import kernel, step

ENTRIES, ONWARD, RETURNS, LEDGER_COLUMNS = range(1, 5)  # after the ledger's own column
FADE = 0.98  # of an item's counts at each of its clicks, so that they tell of about its latest fifty
PRIOR = 2.0  # clicks of each kind that every item starts with


class Habits(Feature):
    """An item that is popular only because visits begin on it, as from an advert, is seldom the next click."""

    reads_moments = True
    columns = (
        Column("onward_odds", is_count=True),  # visits that came to it from another item, for each that began on it
        Column("return_odds", is_count=True),  # clicks that came back to it, for each visit
    )

    def fit(self, batch: Batch) -> None:
        is_entry, order = np.zeros(len(batch["item"]), np.bool_), np.argsort(batch["time"], kind="stable")
        is_entry[batch.offsets[:-1]] = True
        self._ledger = new_ledger(np.zeros((batch.catalogue.trained, LEDGER_COLUMNS)))
        _count_training(self._ledger, batch["item"][order], _kinds(is_entry, batch.repeats)[order])

    def observe(self, clicks: LiveClicks) -> None:
        self._ledger = with_line_for(self._ledger, clicks.items.max())
        _count_live(self._ledger, clicks.first, clicks.items, _kinds(clicks.previous == NO_CLICK, clicks.repeats))

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        return _describe(self._ledger, rows, batch.moments.learned)  # type: ignore[no-any-return]

    def save(self, folder: Path) -> None:
        np.save(folder / "habits.npy", self._ledger[FIRST_ITEM:])

    def load(self, folder: Path) -> None:
        self._ledger = new_ledger(np.load(folder / "habits.npy"))


def _kinds(is_entry: Mask, is_repeat: Mask) -> Ints:
    """The column that each click counts in."""
    return np.where(is_entry, ENTRIES, np.where(is_repeat, RETURNS, ONWARD))


@kernel
def _count_training(ledger: Floats, items: Ints, kinds: Ints) -> None:
    for click, item in enumerate(items):
        _count(ledger, item, kinds[click])


@kernel
def _count_live(ledger: Floats, first: int, items: Ints, kinds: Ints) -> None:
    for click, item in enumerate(items):
        keep_line(ledger, item, first + click + 1)
        _count(ledger, item, kinds[click])


@step
def _count(ledger: Floats, item: int, kind: int) -> None:
    for column in range(ENTRIES, LEDGER_COLUMNS):
        ledger[FIRST_ITEM + item, column] *= FADE
    ledger[FIRST_ITEM + item, kind] += 1


@kernel
def _describe(ledger: Floats, rows: Ints, learned: Ints) -> Floats:
    out = np.empty((2, *rows.shape), np.float32)
    for session in range(len(rows)):
        fetch_lines(ledger, rows[session])
        for column, row in enumerate(rows[session]):
            line = line_of(ledger, row, learned[session])
            entries, onward = ledger[line, ENTRIES] + PRIOR, ledger[line, ONWARD] + PRIOR
            out[0, session, column] = onward / entries
            out[1, session, column] = (ledger[line, RETURNS] + PRIOR) / (entries + onward)
    return out
