"""Ids in and ids out, around the pipeline, with exclusions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from numbers import Integral
from typing import Literal

import numpy as np

from recokit.data.sessions import ItemId, as_ids
from recokit.errors import RecokitError
from recokit.filters import SEEN_CLICKS
from recokit.ranking.pipeline import Pipeline, Retrieved
from recokit.ranking.rules import Rules
from recokit.support.arrays import Floats, Ints, Mask, offsets_of
from recokit.support.parallel import THREADS, side_by_side

Answer = list[tuple[str, float]]
Exclude = Literal["current", "seen"] | Iterable[ItemId] | None

CANDIDATES_AT_ONCE = 2**13  # bounds memory, and keeps a batch's features in the processor's cache
SMALLEST_PART = 48  # sessions that are worth a thread
MASK_FROM = 64  # excluded ids; fewer are dropped from the ranked list instead


def answer(
    pipeline: Pipeline, sessions: list[list[str]], k: int, exclude: Exclude, rules: Rules | None, before: Ints | None
) -> list[Answer]:
    allowed, banned = restrictions(pipeline, sessions, exclude, rules)
    depth_for = {count: depth(pipeline, k + count) for count in set(map(len, banned))}
    depths = [depth_for[len(rows)] for rows in banned]

    def retrieve(part: slice) -> Retrieved:
        return pipeline.retrieve(*locate(pipeline, sessions[part]), depths[part.start], allowed)

    def finish(part: slice, retrieved: Retrieved) -> list[Answer]:
        return named(pipeline, *pipeline.rank(retrieved, None if before is None else before[part]), k, banned[part])

    parts = list(_parts(depths, max(SMALLEST_PART, -(-len(sessions) // THREADS))))
    run = side_by_side if len(sessions) > SMALLEST_PART else map
    if before is None:
        return list(chain.from_iterable(run(lambda part: finish(part, retrieve(part)), parts)))
    return list(chain.from_iterable(map(finish, parts, run(retrieve, parts))))  # learning must go click by click


def ranked(pipeline: Pipeline, session: list[str], items: list[str]) -> Answer:
    """The items join the session's usual shortlist, so that their chances are comparable with an answer's."""
    include = np.array([sorted(pipeline.catalogue.known(items))], np.int32)
    retrieved = pipeline.retrieve(*locate(pipeline, [session]), 1)
    shortlist = pipeline.shortlist(retrieved._replace(rows=np.hstack([retrieved.rows, include])))
    chances = dict(zip(shortlist.rows[0].tolist(), pipeline.chances(shortlist)[0].tolist(), strict=True))
    scored = [(item, chances.get(pipeline.catalogue.rows.get(item, -2), 0.0)) for item in items]
    return sorted(scored, key=lambda pair: -pair[1])


def _parts(depths: list[int], most: int) -> Iterator[slice]:
    """Runs of sessions that need the same depth, so that each gets the answer that it would get alone."""
    end = 0
    for count, run in groupby(depths):
        start, end, size = end, end + len(list(run)), max(1, min(most, CANDIDATES_AT_ONCE // count))
        yield from (slice(first, min(end, first + size)) for first in range(start, end, size))


def checked_k(k: int) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise RecokitError(f"k cannot be {k!r}: give a whole number, 1 or more")
    return int(k)


def checked_exclude(exclude: Exclude) -> str | list[str]:
    if isinstance(exclude, str) and exclude in ("current", "seen"):
        return exclude
    return as_ids(() if exclude is None else exclude, 'exclude, unless it is "current" or "seen",')


def depth(pipeline: Pipeline, needed: int) -> int:
    """How many candidates to retrieve: a multiple of the usual number."""
    usual = pipeline.recipe.shortlist.retrieved
    return usual * -(-min(needed, len(pipeline.catalogue)) // usual)


def locate(pipeline: Pipeline, sessions: Sequence[list[str]]) -> tuple[Ints, Ints]:
    row, latest = pipeline.catalogue.rows.get, pipeline.recipe.network.max_clicks
    clicks = np.array([row(item, -1) for session in sessions for item in session[-latest:]], np.int32)
    return clicks, offsets_of(np.array([min(len(session), latest) for session in sessions]))


def restrictions(
    pipeline: Pipeline, sessions: list[list[str]], exclude: Exclude, rules: Rules | None
) -> tuple[Mask | None, list[set[int]]]:
    """(the rows that any session may get, the rows to drop from each one's answer)"""
    catalogue = pipeline.catalogue
    if rules is not None and not isinstance(rules, Rules):
        raise RecokitError("rules must be a recokit.Rules, such as Rules(block=['sku-9'])")
    allowed = None if rules is None else rules.mask(catalogue)
    if isinstance(exclude := checked_exclude(exclude), str):
        reach = 1 if exclude == "current" else SEEN_CLICKS
        return allowed, [catalogue.known(session[-reach:]) for session in sessions]
    rows = catalogue.known(exclude)
    if len(rows) >= MASK_FROM:
        allowed = np.ones(len(catalogue), np.bool_) if allowed is None else allowed.copy()
        allowed[list(rows)], rows = False, set()
    return allowed, [rows] * len(sessions)


def named(pipeline: Pipeline, rows: Ints, scores: Floats, k: int, banned: Sequence[set[int]]) -> list[Answer]:
    width = k + max(map(len, banned))
    rows, scores, name = rows[:, :width], scores[:, :width], pipeline.catalogue.ids.__getitem__
    if width == k and rows.size and rows[:, -1].min() >= 0:
        return [list(zip(map(name, r), s, strict=True)) for r, s in zip(rows.tolist(), scores.tolist(), strict=True)]
    return [
        [(name(row), score) for row, score in zip(r, s, strict=True) if row >= 0 and row not in unwanted][:k]
        for r, s, unwanted in zip(rows.tolist(), scores.tolist(), banned, strict=True)
    ]
