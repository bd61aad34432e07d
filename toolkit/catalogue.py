"""Item ids and their rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from recokit.sessions import Sessions


class Catalogue:
    """Gives each id a row in order of first appearance, so that no result depends on what ids are called.

    It only grows: a row never changes its meaning.
    """

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = list(ids)
        self.rows = {item: row for row, item in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, item: str) -> int:
        row = self.rows.setdefault(item, len(self.ids))
        if row == len(self.ids):
            self.ids.append(item)
        return row

    def adopt(self, sessions: Sessions) -> Sessions:
        """Add the sessions' items, and return the same sessions with catalogue rows as their `items`."""
        codes, first_click = np.unique(sessions.items, return_index=True)
        rows = np.zeros(len(sessions.item_ids), np.int32)
        for code in codes[np.argsort(first_click)].tolist():
            rows[code] = self.add(sessions.item_ids[code])
        return replace(sessions, item_ids=list(self.ids), items=rows[sessions.items], categories=None)
