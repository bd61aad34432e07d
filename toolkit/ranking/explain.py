"""Why an item was recommended: how far its log-odds fall when one kind of evidence for it is made ordinary."""

from typing import NamedTuple

import numpy as np

from recokit.ranking import answers
from recokit.ranking.pipeline import Pipeline
from recokit.ranking.rules import Rules
from recokit.ranking.shortlist import COLUMN, Shortlist
from recokit.support.arrays import Ints

TRENDS = ("trend_slow", "trend", "trend_fast")
REPEAT, SIMILAR = "repeat", "similar to {nearest}"
EVIDENCE = {
    REPEAT: ("repeats", "recency", "followed_here", "first", "boost"),
    "often follows {last}": ("follows", "follows_lately", "follows_pair", "ahead"),
    "often seen with this session's items": ("precedes", "with_last", "with_earlier", "with_lately", "neighbours"),
    SIMILAR: ("match", "logit", "like_last", "like_previous", "like_session", "like_any"),
    "trending": TRENDS,
    "popular": ("popularity", *TRENDS),
    "clicked with this session's items just now": ("live",),
}
NOTABLE = 0.1  # log-odds


class Reason(NamedTuple):
    text: str
    weight: float  # in log-odds


def explained(
    pipeline: Pipeline, session: list[str], k: int, exclude: answers.Exclude, rules: Rules | None
) -> list[tuple[str, float, list[Reason]]]:
    allowed, banned = answers.restrictions(pipeline, [session], exclude, rules)
    clicks, offsets = answers.locate(pipeline, [session])
    retrieved = pipeline.retrieve(clicks, offsets, answers.depth(pipeline, k + len(banned[0])), allowed)
    shortlist, rows = pipeline.shortlist(retrieved), pipeline.catalogue.rows
    (answer,) = answers.named(pipeline, *pipeline.order(shortlist), k, banned)
    return [(item, score, _reasons(pipeline, shortlist, clicks, rows[item])) for item, score in answer]


def _reasons(pipeline: Pipeline, shortlist: Shortlist, clicks: Ints, row: int) -> list[Reason]:
    """The evidence for `row` on one session's shortlist, strongest first."""
    column, present = int(np.argmax(shortlist.rows[0] == row)), shortlist.rows[0] >= 0
    features = np.repeat(shortlist.features, len(EVIDENCE) + 1, axis=0)  # the last copy stays as it is
    ordinary, own = np.median(features[0][:, present], axis=1), shortlist.features[0, :, column]
    size = own[COLUMN["popularity"]] / ordinary[COLUMN["popularity"]]
    evidence = dict(EVIDENCE)
    if own[COLUMN["repeats"]]:  # that an item is like itself is part of being a repeat
        evidence[REPEAT], evidence[SIMILAR] = EVIDENCE[REPEAT] + EVIDENCE[SIMILAR], ()
    for altered, (text, names) in zip(features, evidence.items(), strict=False):
        for name in names:
            value = 0 if name in EVIDENCE[REPEAT] else ordinary[COLUMN[name]]
            if name in TRENDS:  # a trend is judged against the item's own popularity
                value = value * size if text == "trending" else own[COLUMN[name]] / size
            altered[COLUMN[name], column] = value
    copies = len(features)
    chances = pipeline.chances(Shortlist(shortlist.rows.repeat(copies, 0), features, shortlist.cold.repeat(copies)))
    odds = np.log(chances[:, column] + 1e-300) - np.log(1 - chances[:, column] + 1e-15)
    ids, known = pipeline.catalogue.ids, clicks[clicks >= 0]
    items = {"last": ids[known[-1]], "nearest": ids[_nearest(pipeline, known, row)]} if len(known) else {}
    found = sorted(zip(odds[-1] - odds[:-1], EVIDENCE, strict=True), reverse=True)
    notable = [Reason(text.format_map(items), round(float(weight), 2)) for weight, text in found if weight >= NOTABLE]
    return notable or [Reason("no strong evidence; the best of the rest", 0.0)]


def _nearest(pipeline: Pipeline, clicks: Ints, row: int) -> int:
    """The session's item that is most like `row`."""
    vectors = pipeline.network.vectors[:, :-1] if pipeline.network else np.zeros((0, 0))
    clicks = clicks[clicks < len(vectors)] if row < len(vectors) else clicks[:0]
    return int(clicks[np.argmax(vectors[clicks] @ vectors[row])]) if len(clicks) else row
