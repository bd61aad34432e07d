"""A column of the item table, read as labels, as numbers or as words."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recokit.data.attributes.likeness import NO_LABEL, Described, Use, Words, columns_of
from recokit.data.logs.descriptions import typed
from recokit.support.arrays import Floats, Ints, offsets_of

MOST_GAIN = 0.95  # keeps the odds finite for a column on which neighbouring clicks always agree
MOST_WORDS = 64  # of one item
_WORD = r"\p{Han}|[\p{L}\p{M}\p{N}--\p{Han}]+"  # Chinese has no spaces, so each of its characters is a word


def as_labels(values: pl.Series) -> Ints:
    """[items]: equal where the values are, and NO_LABEL where there is none."""
    ranks = values.cast(pl.String).str.strip_chars().str.to_lowercase().rank("dense").cast(pl.Int32)
    return (ranks - 1).fill_null(NO_LABEL).to_numpy(writable=True)


def as_numbers(values: pl.Series) -> Floats:
    """[items], NaN where a value is no number."""
    numbers = (typed(values) if values.dtype == pl.String else values).cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def as_words(values: pl.Series) -> Words:
    words = values.cast(pl.String).str.to_lowercase().str.extract_all(_WORD).list.head(MOST_WORDS)
    pairs = pl.DataFrame({"word": words}).with_row_index("item").explode("word").drop_nulls().unique()
    pairs = pairs.select("item", code=pl.col("word").rank("dense") - 1).sort("item", "code")
    items, codes = (pairs[name].cast(pl.Int32).to_numpy(writable=True) for name in ("item", "code"))
    rarity = np.log((1 + len(values)) / np.maximum(np.bincount(codes), 1))
    weights = rarity[codes] / np.sqrt(np.bincount(items, rarity[codes] ** 2))[items]
    return Words(offsets_of(np.bincount(items, minlength=len(values))), codes, weights.astype(np.float32))


def described(table: pl.DataFrame, ids: list[str], uses: Sequence[Use], trained: int) -> Described:
    """In the order of `ids`. The first `trained` set the numbers' scales, so that new items move none."""
    given = pl.DataFrame({"item_id": ids}).join(table, "item_id", "left", maintain_order="left")
    gains = {use.column: min(max(use.gain, 0), MOST_GAIN) for use in uses}
    odds = {column: gain / (1 - gain) for column, gain in gains.items()}
    label_columns, number_columns = columns_of(uses, "label"), columns_of(uses, "number")
    labels = np.zeros((len(ids), len(label_columns)), np.int32)
    label_likeness = np.zeros(labels.shape, np.float32)
    for place, column in enumerate(label_columns):
        codes = labels[:, place] = as_labels(given[column])
        sharing = np.bincount(codes - NO_LABEL)[codes - NO_LABEL]
        label_likeness[:, place] = np.log1p(odds[column] * len(ids) / sharing)
    numbers = np.zeros((len(ids), len(number_columns)), np.float32)
    for place, column in enumerate(number_columns):
        scaled = pl.Series(np.arcsinh(as_numbers(given[column]))).fill_nan(None)
        numbers[:, place] = ((scaled - (scaled[:trained].mean() or 0)) / (scaled[:trained].std() or 1)).to_numpy()
    texts = [pl.col(column) for column in columns_of(uses, "text")]
    text = given.select(pl.concat_str(pl.repeat("", len(ids)), *texts, separator=" ", ignore_nulls=True))
    slopes = np.array([odds[column] for column in number_columns], np.float32)
    return Described(labels, label_likeness, numbers, slopes, as_words(text.to_series()))


def overlaid(newer: pl.DataFrame | None, older: pl.DataFrame | None) -> pl.DataFrame | None:
    """Both item tables in one. The older gives what the newer leaves out."""
    if newer is None or older is None:
        return older if newer is None else newer
    items = pl.concat([older, newer], how="diagonal_relaxed").group_by("item_id", maintain_order=True)
    return items.agg(pl.all().last(ignore_nulls=True))
