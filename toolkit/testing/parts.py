"""Checks of sources and features, on the generated shop with its item table."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from recokit.contracts import Batch, Feature, Part, Search, Source
from recokit.data.batch import Moments
from recokit.data.demo import demo_items, demo_shop
from recokit.data.sessions import Click
from recokit.ranking.learning import Learner
from recokit.ranking.pipeline import Pipeline
from recokit.settings.layers import over_defaults
from recokit.settings.recipe import Recipe
from recokit.support.arrays import NO_ROW
from recokit.training.assembly import Shop, fitted

Answer = tuple[list[int], Any]  # one session's proposals, and its features [columns, candidates]

CANDIDATES = ("green tent", "green sleeping bag", "red mug", "pink tent", "launched today")
LIVE = [Click(item, "view", 1.6e9 + place) for place, item in enumerate(["green tent", "launched today"] * 10)]
VISITS = [place // 2 for place in range(len(LIVE))]


def copes_with_any_session(part: Part) -> None:
    """Empty and long sessions, unknown ids, new products, and candidates that came after `fit`."""
    learner = Learner(_pipeline(part))
    for _ in ("frozen", "learning"):
        try:
            answers = _answers(learner.pipeline, _sessions())
        except IndexError as error:
            raise AssertionError(f"it fails on a row that it was not fitted with: {error}") from error
        assert all(np.isfinite(features).all() for _, features in answers), "a feature is not finite"
        learner.learn(VISITS, LIVE)


def answers_each_session_alone(part: Part) -> None:
    pipeline, sessions = _pipeline(part), _sessions()
    alone = [_answers(pipeline, [session])[0] for session in sessions]
    _assert_same(alone, _answers(pipeline, sessions), "in a batch")


def answers_the_same_after_loading(part: Part) -> None:
    pipeline, loaded = _pipeline(part), deepcopy(part)
    with TemporaryDirectory() as folder:
        pipeline.parts["part"].save(Path(folder))
        loaded.load(Path(folder))
    try:
        loaded.prepare(pipeline.catalogue)
        found = _answers(Pipeline(pipeline.recipe, pipeline.catalogue, {"part": loaded}), _sessions())
    except AttributeError as error:
        raise AssertionError(f"`load` does not bring back all that `fit` made: {error}") from error
    _assert_same(_answers(pipeline, _sessions()), found, "after loading")


def observes_on_its_own_copy(part: Part) -> None:
    pipeline = _pipeline(part)
    before = _answers(pipeline, _sessions())
    Learner(pipeline).learn(VISITS, LIVE)
    _assert_same(before, _answers(pipeline, _sessions()), "once a copy has observed")


def answers_as_of_each_moment(part: Part) -> None:
    """Live clicks give the same answers whether they come one by one or together."""
    pipeline, found = _pipeline(part), []
    for size in (1, len(LIVE)):
        learner, answers = Learner(pipeline), []
        learner.pipeline.catalogue.add("launched today")
        for first in range(0, len(LIVE), size):
            clicks = LIVE[first : first + size]
            for run, when in learner.windows(VISITS[first : first + size], clicks):
                answers += _answers(learner.pipeline, [[click] for click in clicks[run]], when)
        found.append(answers)
    _assert_same(found[0], found[1], "when later clicks have been observed")


@cache
def _history() -> Batch:
    sessions = demo_shop(500)
    shop = Shop.of(sessions, demo_items(), ())
    return shop.adopt(shop.batch(sessions))


def _pipeline(part: Part) -> Pipeline:
    return Pipeline(Recipe.parse(over_defaults()), _history().catalogue, {"part": fitted(part, _history())})


def _sessions() -> list[list[Click]]:
    later = demo_shop(12, seed=1)
    odd = [["launched today"], [], ["pink tent", "launched today", "red mug"], ["red mug", "green tent"] * 16]
    return [*map(later.clicks, range(len(later))), *([*map(Click, session)] for session in odd)]


def _answers(pipeline: Pipeline, sessions: list[list[Click]], when: Moments | None = None) -> list[Answer]:
    part, batch = pipeline.parts["part"], Batch.of_clicks(sessions, pipeline.catalogue, when)
    rows = np.tile(np.array([*sorted(pipeline.catalogue.known(CANDIDATES)), NO_ROW], np.int32), (len(batch), 1))
    proposed, features = rows[:, :0], np.zeros((0, *rows.shape))
    if isinstance(part, Source):
        proposed = np.asarray(part.propose(batch, Search(20, None, rows[:, :0].copy(), 20, 50, True)))
        assert proposed.ndim == 2 and len(proposed) == len(batch), "proposals are not [sessions, any]"
        assert not proposed.size or proposed.dtype.kind in "iu", "proposals are not rows"
        assert ((proposed >= NO_ROW) & (proposed < batch.row_count)).all(), "a proposal is no row of the catalogue"
    if isinstance(part, Feature) and len(part.columns):
        features = np.asarray(part.describe(batch, rows), np.float64)
        assert features.shape == (len(part.columns), *rows.shape), "features are not [columns, sessions, candidates]"
    return [(own[own != NO_ROW].tolist(), features[:, session]) for session, own in enumerate(proposed)]


def _assert_same(expected: list[Answer], found: list[Answer], when: str) -> None:
    for (proposals, features), (other_proposals, other_features) in zip(expected, found, strict=True):
        assert proposals == other_proposals, f"proposals differ {when}"
        assert np.allclose(features, other_features, atol=1e-5), f"features differ {when}"
