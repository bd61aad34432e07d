"""Why an item was recommended: how far its log-odds fall when one kind of evidence for it is made ordinary."""

import math
from typing import NamedTuple

import numpy as np

from recokit.data.batch import Batch
from recokit.data.shortlist import POPULAR, REPEAT, SIMILAR, TRENDING, Shortlist
from recokit.ranking import answers
from recokit.ranking.pipeline import Pipeline
from recokit.ranking.rules import Rules
from recokit.support.arrays import NO_ROW, Floats

NOTABLE = 0.1  # log-odds
SUREST = 1e-15  # a chance is kept this far from 0 and 1, so that its odds are finite


class Reason(NamedTuple):
    text: str
    weight: float  # in log-odds


def explained(
    pipeline: Pipeline, session: answers.Session, k: int, exclude: answers.Exclude, rules: Rules | None
) -> list[tuple[str, float, list[Reason]]]:
    (answer,) = answers.answer(pipeline, [session], k, exclude, rules, None)
    allowed, banned = answers.restrictions(pipeline, [session], exclude, rules)
    batch, items = answers.locate(pipeline, [session]), [item for item, _ in answer]
    included = np.array([sorted(pipeline.catalogue.known(items))], np.int32)
    shortlist = pipeline.shortlist(batch, answers.depth(pipeline, k + len(banned[0])), allowed, included)
    listed = batch.ids(shortlist.rows[shortlist.rows != NO_ROW].tolist())
    factors = rules.factors(pipeline.catalogue) if rules else None

    def reasons(candidate: int) -> list[Reason]:
        factor = 1.0 if factors is None else float(batch.lookup(factors, shortlist.rows[0, [candidate]], 1.0)[0])
        boost = [Reason("boosted by a rule", round(math.log(factor), 2))] if factor > 1 else []
        return sorted(boost + _reasons(pipeline, batch, shortlist, candidate), key=lambda reason: -reason.weight)

    return [(item, score, reasons(listed.index(item))) for item, score in answer]


def _reasons(pipeline: Pipeline, batch: Batch, shortlist: Shortlist, candidate: int) -> list[Reason]:
    """The evidence for one candidate of one session's shortlist, strongest first."""
    altered = _without_each_evidence(shortlist, candidate)
    trials = shortlist.take(np.zeros(len(altered) + 1, np.int64))  # the last copy stays as it is
    trials.features[:, :-1, candidate] = np.array([*altered.values()]).T
    chances = np.clip(pipeline.chances(trials)[:, candidate], SUREST, 1 - SUREST)
    odds = np.log(chances / (1 - chances))
    row = int(shortlist.rows[0, candidate])
    last, nearest = batch.ids([batch["item"][-1] if len(batch["item"]) else row, _nearest(pipeline, batch, row)])
    notable = [
        Reason(text.replace("{last}", last).replace("{nearest}", nearest), round(float(weight), 2))
        for weight, text in sorted(zip(odds[-1] - odds[:-1], altered, strict=True), reverse=True)
        if weight >= NOTABLE
    ]
    return notable or [Reason("no strong evidence; the best of the rest", 0.0)]


def _without_each_evidence(shortlist: Shortlist, candidate: int) -> dict[str, Floats]:
    """For each reason, the candidate's features with that evidence set to what a typical candidate has."""
    own, reasons = shortlist.features[:, 0, candidate], np.array([column.reason for column in shortlist.columns])
    ordinary = np.median(shortlist.features[:, 0, shortlist.rows[0] != NO_ROW], axis=1)
    ordinary[reasons == REPEAT] = 0
    if own[reasons == REPEAT].any():  # that an item is like itself is part of being a repeat
        reasons[reasons == SIMILAR] = REPEAT
    altered = {reason: np.where(reasons == reason, ordinary, own) for reason in dict.fromkeys(reasons) if reason}
    if TRENDING in altered:  # a trend is judged against the item's own popularity
        trends, size = (
            reasons == TRENDING,
            (1 + own[reasons == POPULAR].max()) / (1 + ordinary[reasons == POPULAR].max()),
        )
        altered[TRENDING][trends], altered[POPULAR][trends] = ordinary[trends] * size, own[trends] / size
    return altered


def _nearest(pipeline: Pipeline, batch: Batch, row: int) -> int:
    """The session's item that is most like `row`."""
    clicks, network = batch["item"][batch.placed], pipeline.network
    if not (network and network.has_vector(row) and len(clicks)):
        return row
    return int(clicks[np.argmax(network.vectors[clicks, :-1] @ network.vectors[row, :-1])])
