"""A log's ids are numbered as they arrive, so that each distinct one is held and cleaned only once."""

from collections.abc import Collection

import numpy as np
import polars as pl

from recokit.data.logs.id_columns import as_text, cleaned
from recokit.support.arrays import Ints


class Numbering:
    """Numbers the ids of one column, batch by batch, so that each text is held once."""

    def __init__(self, decimals: bool) -> None:
        self._decimals = decimals
        self._dtype = pl.Categorical(pl.Categories.random())
        self._parts: list[pl.Series] = []

    def add(self, values: pl.Series) -> None:
        # Small whole numbers are quicker to handle as numbers, if they are written plainly: 7, but not 007 or +7.
        text = as_text(values)
        numbers = text.cast(pl.Int32, strict=False) if text.head(9).str.contains("^[0-9]+$").all() else None
        if numbers is not None and numbers.count() == text.count() and (text.filter(text < "1") == "0").all():
            self._parts.append(numbers)
        else:
            self._parts.append(text.cast(self._dtype))

    def finish(self, delimited: bool) -> tuple[Ints, pl.Series]:
        """(a code for each row, -1 where it is blank; the text of each code)"""
        parts, self._parts = self._parts, []
        if all(part.dtype == pl.Int32 for part in parts):
            return _numbered(pl.concat(parts))
        column = pl.concat(part.cast(pl.String).cast(self._dtype) if part.dtype == pl.Int32 else part for part in parts)
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        written = pl.int_range(codes.max() + 1, dtype=pl.UInt32, eager=True).cat.to(self._dtype).cast(pl.String)
        texts = cleaned(written, column.name, delimited, self._decimals)
        if texts is written:
            return codes, texts
        distinct = texts.drop_nulls().unique(maintain_order=True)
        merged = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return np.append(merged, np.int32(-1))[codes], distinct


def _numbered(numbers: pl.Series) -> tuple[Ints, pl.Series]:
    """Codes by table look-up, or by hashing if the numbers lie too far apart for a table."""
    lowest, highest = numbers.min(), numbers.max()
    if not isinstance(lowest, int) or not isinstance(highest, int) or highest - lowest > 4 * len(numbers):
        distinct = numbers.drop_nulls().unique().to_frame().with_row_index("code")
        hashed = numbers.to_frame().join(distinct, on=numbers.name, how="left", maintain_order="left")["code"]
        return hashed.cast(pl.Int32).fill_null(-1).to_numpy(), distinct[numbers.name].cast(pl.String)
    places = (numbers - lowest).fill_null(-1).to_numpy()
    present = np.zeros(highest - lowest + 2, bool)  # the last place is for blanks
    present[places] = True
    codes = np.cumsum(present, dtype=np.int32) - 1
    codes[-1] = -1
    return codes[places], pl.Series(np.flatnonzero(present[:-1]) + lowest).cast(pl.String)


def without(missing: Collection[str], codes: Ints, texts: pl.Series) -> tuple[Ints, dict[str, int]]:
    """(the codes, with -1 for each placeholder; how often each of those was written)"""
    is_missing = np.append(texts.is_in(missing).to_numpy(), False)  # the last place is for blanks
    if not is_missing.any():
        return codes, {}
    blanked = is_missing[codes]
    found, counts = np.unique(codes[blanked], return_counts=True)
    return np.where(blanked, np.int32(-1), codes), dict(zip(texts.gather(found), counts.tolist(), strict=True))


def by_first_appearance(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """([7, 2, 7], 8) -> ([0, 1, 0], [7, 2]). Nothing downstream then depends on how ids are spelled or hashed."""
    used = pl.Series(codes).unique(maintain_order=True).to_numpy()
    renumbered = np.empty(count, np.int32)
    renumbered[used] = np.arange(len(used))
    return renumbered[codes], used
