"""The lists that a shop shows today, as a model that can be scored."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Self

import polars as pl

from recokit.data.ids import MISSING
from recokit.data.logs.id_columns import as_text, cleaned
from recokit.data.logs.sources import Source
from recokit.data.logs.tables import LINE, OVERLONG, Table
from recokit.data.names import listing, plain, usual
from recokit.data.sessions import Click
from recokit.errors import RecokitError
from recokit.ranking.answers import left_out

_RANK = re.compile(r".*rank.*|position|pos|order|slot|place")
_RECOMMENDED = re.compile(r".*(recommend|related|similar|suggest|target).*|(rec|reco)(item|product|sku)?(id)?")


@dataclass(frozen=True)
class ItemLists:
    """Answers a session with its last item's list, and with nothing if that has none."""

    lists: Mapping[str, Sequence[str]]

    max_clicks: ClassVar[int] = 1
    settings: ClassVar[Mapping[str, Any]] = {"shortlist": {"retrieved": 0}}

    @classmethod
    def read(cls, source: Any) -> Self:
        """From a file or data frame with the columns item_id, rank and recommended_item_id, or the like."""
        parts: list[pl.DataFrame] = []
        Source(source).read(lambda table: parts.extend(_rows(table)))
        if not sum(map(len, parts)):
            raise RecokitError("the lists have no rows that recommend an item: export them again")
        rows = pl.concat(parts).sort("rank", maintain_order=True)
        return cls(dict(rows.group_by("item").agg(pl.col("recommended").unique(maintain_order=True)).iter_rows()))

    @property
    def longest(self) -> int:
        return max(map(len, self.lists.values()))

    def __contains__(self, item: str) -> bool:
        return item in self.lists

    def copy(self) -> Self:
        return self

    def recommend_batch(
        self, sessions: Iterable[Iterable[Click]], k: int, *, exclude: Any, **_: Any
    ) -> list[list[tuple[str, float]]]:
        return [self._answer(list(session), k, exclude) for session in sessions]

    def _answer(self, session: list[Click], k: int, exclude: str | Sequence[str]) -> list[tuple[str, float]]:
        banned = left_out(session, exclude) if isinstance(exclude, str) else exclude
        listed = self.lists.get(session[-1].item_id, ()) if session else ()
        return [(item, 1 / rank) for rank, item in enumerate(islice((i for i in listed if i not in banned), k), 1)]


def _rows(table: Table) -> Iterable[pl.DataFrame]:
    for batch in table.batches(_columns(table)):
        ids = [cleaned(as_text(batch[role]), role, table.delimited).fill_null("") for role in ("item", "recommended")]
        ranks = batch["rank"].cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
        broken = ranks.is_null() | (ids[0] == "") | (batch[OVERLONG].fill_null(False) if OVERLONG in batch else False)
        if broken.any():
            place = table.place(batch[LINE].filter(broken)[0])
            raise RecokitError(f"{place} is malformed: give an item id, a rank such as 1, and a recommended item's id")
        yield pl.DataFrame([*ids, ranks]).filter(~pl.col("recommended").is_in(MISSING))


def _columns(table: Table) -> dict[str, str]:
    """The column that has each role."""
    ranks = [column for column in table.columns if _RANK.fullmatch(plain(column))]
    recommended = [column for column in table.columns if column not in ranks and _RECOMMENDED.fullmatch(plain(column))]
    others = [column for column in table.columns if column not in (*ranks, *recommended)]
    found = {"item": usual(others, "item") or others, "rank": ranks, "recommended": recommended}
    if any(len(columns) != 1 for columns in found.values()):
        raise RecokitError(
            f"{table.name} has the columns {listing(table.columns)}: give just item_id, rank and recommended_item_id"
        )
    return {role: column for role, (column,) in found.items()}
