"""Starts from vectors that were made elsewhere, such as embeddings of product descriptions."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from recokit.contracts import Config, Embedder
from recokit.data.sessions import Sessions, as_ids
from recokit.errors import RecokitError
from recokit.support.arrays import Floats


class PretrainedConfig(Config):
    path: Path
    """A word2vec text file, or a Parquet file with an id column and either a list column or one for each dimension."""


class Pretrained(Embedder):
    """Reads item vectors from a file. Items that it lacks start at random.

    >>> Recommender(embedder=Pretrained(path="products.parquet"))
    """

    config: PretrainedConfig

    def embed(self, sessions: Sessions, width: int, seed: int) -> Floats:
        path, rng = self.config.path, np.random.default_rng(seed)
        try:
            ids, vectors = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_word2vec(path)
        except (OSError, ValueError, pl.exceptions.PolarsError) as error:
            raise RecokitError(f"cannot read vectors from {path}: {str(error).splitlines()[0]}") from error
        places = {item: place for place, item in enumerate(ids)}
        if len(places) < len(ids) or not np.isfinite(vectors).all():
            raise RecokitError(f"{path} repeats an id or has a missing number: give each item one whole vector")
        found = np.array([places.get(item, -1) for item in sessions.item_ids])
        known = vectors[found[found >= 0]]
        if not known.size:
            raise RecokitError(f"{path} has a vector for none of the log's items, such as {sessions.item_ids[0]!r}")
        logging.getLogger("recokit").info("%s covers %d of %d items", path.name, len(known), len(found))
        if known.shape[1] > width:  # keep the directions that hold the most
            known = known @ np.linalg.eigh(known.T @ known)[1][:, -width:]
        table = rng.standard_normal((len(found), width), np.float32)
        table[found >= 0] = np.pad(known, [(0, 0), (0, width - known.shape[1])])
        return table


def _read_parquet(path: Path) -> tuple[list[str], Floats]:
    frame = pl.read_parquet(path)
    ids, numbers = frame.select(~pl.selectors.float() & ~pl.selectors.nested()), frame.select(pl.selectors.float())
    lists = frame.select(pl.selectors.nested())
    if ids.width != 1 or not (lists.width == 1 or (numbers.width and not lists.width)):
        raise ValueError(f"expected one id column and the vectors, but the columns are {', '.join(frame.columns)}")
    vectors = np.stack(list(lists.to_series().to_numpy())) if lists.width else numbers.to_numpy()
    return as_ids(ids.to_series(), "ids"), vectors.astype(np.float32)


def _read_word2vec(path: Path) -> tuple[list[str], Floats]:
    lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    header = lines[0].split() if lines else []
    if len(header) != 2 or not all(word.isdigit() for word in header):
        raise ValueError("the first line must be the number of vectors and their size, such as '1000 64'")
    count, size = map(int, header)
    # Split from the right, because an id may hold spaces.
    rows = [line.strip().rsplit(None, size) for line in lines[1:]]
    if len(rows) != count or any(len(row) != size + 1 for row in rows):
        raise ValueError(f"the first line promises {count} lines of an id and {size} numbers")
    return [row[0] for row in rows], np.array([row[1:] for row in rows], np.float32).reshape(count, size)
