"""Starts from vectors that were made elsewhere, such as embeddings of product descriptions."""

import logging
from pathlib import Path

import numpy as np

from recokit.contracts import Config, Embedder
from recokit.data.sessions import Sessions, as_ids
from recokit.errors import RecokitError
from recokit.support.arrays import Floats, Mask, norms

log = logging.getLogger("recokit")


class PretrainedConfig(Config):
    path: Path
    """A word2vec text file, or a Parquet file with an id column and either a list column or one for each dimension."""


class Pretrained(Embedder):
    """Reads item vectors from a file. Items that it lacks start at random.

    >>> Recommender(embedder=Pretrained(path="products.parquet"))
    """

    config: PretrainedConfig

    def embed(self, sessions: Sessions, width: int, seed: int) -> Floats:
        path, (listed, known) = self.config.path, self._look_up(sessions.item_ids)
        if not known.size:
            raise RecokitError(f"{path} has a vector for none of the log's items, such as {sessions.item_ids[0]!r}")
        log.info("%s covers %d of %d items", path.name, len(known), len(listed))
        if known.shape[1] > width:  # keep the directions that hold the most
            known = known @ np.linalg.eigh(known.T @ known)[1][:, -width:]
        table = np.random.default_rng(seed).standard_normal((len(listed), width), np.float32)
        table[listed] = np.pad(known, [(0, 0), (0, width - known.shape[1])])
        return table

    def embed_later(self, item_ids: list[str], trained: Floats, guesses: Floats) -> Floats:
        """Training has moved the other items, so the file's vectors are turned to fit them (orthogonal Procrustes)."""
        if not self.config.path.exists():  # a warm start may run on another machine
            log.warning("%s is missing, so new items start near those that were clicked with them", self.config.path)
            return guesses
        listed, known = self._look_up(item_ids)
        old, new = np.split(listed, [len(trained)])
        anchors, newcomers = np.split(known / norms(known)[:, None], [np.count_nonzero(old)])
        # The identity keeps in place the directions that no trained item has.
        agreement = anchors.T @ trained[old] + np.eye(known.shape[1], trained.shape[1])
        left, _, right = np.linalg.svd(agreement, full_matrices=False)
        vectors = guesses.copy()
        vectors[new] = newcomers @ left @ right
        return vectors

    def _look_up(self, item_ids: list[str]) -> tuple[Mask, Floats]:
        """(which of the items the file lists, the vectors of those)"""
        from polars.exceptions import PolarsError  # not above: a model that only answers never reads the file

        path = self.config.path
        try:
            ids, vectors = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_word2vec(path)
        except (OSError, ValueError, PolarsError) as error:
            raise RecokitError(f"cannot read vectors from {path}: {str(error).splitlines()[0]}") from error
        places = {item: place for place, item in enumerate(ids)}
        if len(places) < len(ids) or not np.isfinite(vectors).all():
            raise RecokitError(f"{path} repeats an id or has a missing number: give each item one whole vector")
        listed = np.array([item in places for item in item_ids])
        return listed, vectors[[places[item] for item in item_ids if item in places]]


def _read_parquet(path: Path) -> tuple[list[str], Floats]:
    import polars as pl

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
