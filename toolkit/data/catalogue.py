"""Item ids and their rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from recokit.data.sessions import Sessions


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

    def known(self, items: Iterable[str]) -> set[int]:
        return {self.rows[item] for item in items if item in self.rows}

    def adopt(self, sessions: Sessions) -> Sessions:
        """Add the sessions' items, then `locate` them."""
        codes, first_click = np.unique(sessions.items, return_index=True)
        for code in codes[np.argsort(first_click)].tolist():
            self.add(sessions.item_ids[code])
        return self.locate(sessions)

    def locate(self, sessions: Sessions) -> Sessions:
        """The same sessions with catalogue rows as their `items`, and -1 for the ids that it lacks."""
        rows = np.array([self.rows.get(item, -1) for item in sessions.item_ids], np.int32)
        return replace(sessions, item_ids=list(self.ids), items=rows[sessions.items])
