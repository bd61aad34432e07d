"""Ranking by what a session goes on to do, such as buy, and not by its next click."""

from pathlib import Path
from typing import Any, NamedTuple

from recokit.contracts import Batch, Feature, Reranker, Search, Source
from recokit.settings.registry import find
from recokit.support.arrays import Floats, Ints


class GoalCounts(Source, Feature):
    """A source of counts that is fitted on one type of event alone: what was bought with the session's items."""

    def __init__(self, goal: str) -> None:
        super().__init__()
        counts: Any = find("source", "counts")()
        self._counts, self._goal = counts, goal
        reason = f"often in a {goal} with this session's items"
        self.columns = [
            column._replace(name=f"goal:{column.name}", reason=column.reason and reason) for column in counts.columns
        ]

    def fit(self, batch: Batch) -> None:
        self._counts.fit(batch.only(batch["event"] == batch.catalogue.event_codes[self._goal]))

    def propose(self, batch: Batch, search: Search) -> Ints:
        return self._counts.propose(batch, search)  # type: ignore[no-any-return]

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        return self._counts.describe(batch, rows)  # type: ignore[no-any-return]

    def save(self, folder: Path) -> None:
        self._counts.save(folder)

    def load(self, folder: Path) -> None:
        self._counts.load(folder)


class Goal(NamedTuple):
    counts: GoalCounts
    reranker: Reranker
