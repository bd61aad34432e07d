"""Ids in and ids out, around the pipeline, with exclusions and rules."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from numbers import Integral
from typing import Literal

import numpy as np

from recokit.data.batch import Batch, Moments
from recokit.data.sessions import Click, ItemId, as_ids
from recokit.data.shortlist import Shortlist
from recokit.errors import RecokitError
from recokit.filters import SEEN_CLICKS
from recokit.network.source import NetworkSource
from recokit.ranking.arranging import Arrangement
from recokit.ranking.pipeline import Pipeline
from recokit.ranking.rules import Rules
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask
from recokit.support.parallel import THREADS, side_by_side

Exclude = Literal["none", "current", "seen"] | Iterable[ItemId] | None
Session = Sequence[Click]

PURCHASES = frozenset({"purchase", "purchased", "buy", "bought", "order", "orders", "transaction"})  # event types
CANDIDATES_AT_ONCE = 2**13  # bounds memory, and keeps a batch's features in the processor's cache
SMALLEST_PART = 48  # sessions that are worth a thread
MASK_FROM = 64  # excluded ids; fewer are dropped from the ranked list instead


class Answer(list[tuple[str, float]]):
    """(item id, score), best first. It is a `fallback` if the model knew nothing of the session's items."""

    fallback = False


def answer(
    pipeline: Pipeline, sessions: Sequence[Session], k: int, exclude: Exclude, rules: Rules | None, when: Moments | None
) -> list[Answer]:
    """`when` is from `Learner.windows`, and None is now."""
    allowed, banned = restrictions(pipeline, sessions, exclude, rules)
    depth_for = {count: depth(pipeline, k + count) for count in set(map(len, banned))}
    depths = [depth_for[len(items)] for items in banned]
    arrangement = _arrangement(pipeline, k, allowed, rules)

    def work(part: slice) -> list[Answer]:
        batch = locate(pipeline, sessions[part], when and Moments(when.learned[part], when.own[part]))
        if arrangement:
            shortlist, rows, scores = arrangement.ranked(batch, depths[part.start], _rows_of(batch, banned[part]))
        else:
            shortlist = pipeline.shortlist(batch, depths[part.start], allowed)
            rows, scores = pipeline.order(shortlist, k + max(map(len, banned[part])))
        found = named(batch, rows, scores, k, banned[part])
        for session in _fallbacks(shortlist):
            found[session].fallback = True
        return found

    parts = list(_parts(depths, max(SMALLEST_PART, -(-len(sessions) // THREADS))))
    return list(chain.from_iterable((side_by_side if len(sessions) > SMALLEST_PART else map)(work, parts)))


def ranked(pipeline: Pipeline, session: Session, items: list[str], rules: Rules | None) -> Answer:
    """The items join the session's usual shortlist, so that their chances are comparable with an answer's."""
    batch = locate(pipeline, [session])
    shortlist = pipeline.shortlist(batch, included=np.array([sorted(pipeline.catalogue.known(items))], np.int32))
    rows, scores = shortlist.rows[0], pipeline.chances(shortlist)[0]
    if rules and (factors := _checked_rules(rules).factors(pipeline.catalogue)) is not None:
        scores *= batch.lookup(factors, rows, 1.0)
    score_of = dict(zip(batch.ids(rows[rows != NO_ROW].tolist()), scores[rows != NO_ROW].tolist(), strict=True))
    found = Answer(sorted(((item, score_of.get(item, 0.0)) for item in items), key=lambda pair: -pair[1]))
    found.fallback = bool(_fallbacks(shortlist))
    return found


def similar(pipeline: Pipeline, network: NetworkSource, row: int, k: int, rules: Rules | None) -> Answer:
    """The nearest items to one that has a vector. Its scores are cosines, so no boost applies."""
    catalogue, (allowed, _) = pipeline.catalogue, restrictions(pipeline, [], (), rules)
    if rules is None or (caps := rules.caps(catalogue)) is None:
        return named(locate(pipeline, [[]]), *network.neighbours(row, k + 1, allowed), k, [{catalogue.ids[row]}])[0]
    cosines: dict[int, float] = {}
    chosen: Ints = np.zeros(0, np.int32)
    while len(chosen) < k:  # each search leaves out the values that are full, and so adds an item at the least
        room = caps.have_room(chosen) & rules.mask(catalogue)
        room[row] = False
        (rows,), (found,) = network.neighbours(row, k, room)
        if not len(rows):
            break
        cosines.update(zip(rows.tolist(), found.tolist(), strict=True))
        chosen = caps.first(np.append(chosen, rows), min(k, len(catalogue)))
    return Answer(sorted(((catalogue.ids[each], cosines[each]) for each in chosen.tolist()), key=lambda pair: -pair[1]))


def _arrangement(pipeline: Pipeline, k: int, allowed: Mask | None, rules: Rules | None) -> Arrangement | None:
    if rules is None:
        return None
    factors, caps = rules.factors(pipeline.catalogue), rules.caps(pipeline.catalogue)
    return None if factors is None and caps is None else Arrangement(pipeline, k, allowed, factors, caps)


def _fallbacks(shortlist: Shortlist) -> list[int]:
    """The sessions whose items neither training nor other visitors' live clicks say anything about."""
    cold = np.flatnonzero(shortlist.cold)
    if len(cold) and "live" in shortlist:
        cold = cold[~(shortlist["live"][cold] * (shortlist.rows[cold] != NO_ROW)).any(axis=1)]
    return cold.tolist()


def _rows_of(batch: Batch, id_sets: Sequence[set[str]]) -> list[set[int]]:
    strangers = {item: row for row, item in enumerate(batch.strangers, len(batch.catalogue))}
    return [batch.catalogue.known(ids) | {strangers[item] for item in ids if item in strangers} for ids in id_sets]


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


def checked_exclude(exclude: Exclude, known: Iterable[str] = ()) -> str | list[str]:
    if isinstance(exclude, str) and exclude in ("current", "seen"):
        return exclude
    if exclude is None or (isinstance(exclude, str) and exclude == "none"):
        return []
    return as_ids(exclude, 'exclude, unless it is "none", "current" or "seen",', known)  # type: ignore[arg-type]


def depth(pipeline: Pipeline, needed: int) -> int:
    """How many candidates to retrieve: a multiple of the usual number."""
    usual = pipeline.recipe.shortlist.retrieved
    return usual * -(-min(needed, len(pipeline.catalogue)) // usual)


def locate(pipeline: Pipeline, sessions: Sequence[Session], when: Moments | None = None) -> Batch:
    latest = pipeline.recipe.network.max_clicks
    return Batch.of_clicks([session[-latest:] for session in sessions], pipeline.catalogue, when)


def left_out(session: Session, mode: str) -> set[str]:
    """The ids that `exclude` "current" or "seen" keeps out of this session's answer."""
    clicks = session[-SEEN_CLICKS:]
    if mode == "seen":
        return {click.item_id for click in clicks}
    return {click.item_id for click in clicks if click.event_type in PURCHASES} | {each.item_id for each in clicks[-1:]}


def restrictions(
    pipeline: Pipeline, sessions: Sequence[Session], exclude: Exclude, rules: Rules | None
) -> tuple[Mask | None, list[set[str]]]:
    """(the rows that any session may get, the ids to drop from each one's answer)"""
    catalogue = pipeline.catalogue
    allowed = None if rules is None else _checked_rules(rules).mask(catalogue)
    if isinstance(exclude := checked_exclude(exclude, catalogue.rows), str):
        banned = [left_out(session, exclude) for session in sessions]
    elif len(exclude) < MASK_FROM:
        banned = [set(exclude)] * len(sessions)
    else:
        allowed = np.ones(len(catalogue), np.bool_) if allowed is None else allowed.copy()
        allowed[list(catalogue.known(exclude))] = False
        unknown = {item for item in exclude if item not in catalogue.rows}
        banned = [unknown.intersection(click.item_id for click in session) for session in sessions]
    if rules is not None:  # a session's own unknown ids have no row for the mask to judge
        for place, session in enumerate(sessions):
            if strangers := [click.item_id for click in session if click.item_id not in catalogue.rows]:
                banned[place] = banned[place] | {item for item in strangers if not rules.permits_unknown(item)}
    return allowed, banned


def _checked_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise RecokitError("rules must be a recokit.Rules, such as Rules(block=['sku-9'])")
    return rules


def named(batch: Batch, rows: Ints, scores: Floats, k: int, banned: Sequence[set[str]]) -> list[Answer]:
    width = k + max(map(len, banned))
    rows, scores = rows[:, :width], scores[:, :width]
    sizes = (rows != NO_ROW).sum(axis=1).tolist()
    pairs = list(zip(batch.ids(rows.ravel().tolist()), scores.ravel().tolist(), strict=True))
    found = []
    for session, (size, ids) in enumerate(zip(sizes, banned, strict=True)):
        start = session * rows.shape[1]
        own = pairs[start : start + size]
        found.append(Answer([pair for pair in own if pair[0] not in ids][:k] if ids else own[:k]))
    return found
