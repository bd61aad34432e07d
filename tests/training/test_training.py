"""What fitting promises."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import recokit
from recokit import RecokitError
from recokit.network.context import click_context, context_columns
from recokit.network.network import Network
from recokit.plugins.embedders.skipgram import SkipGram
from recokit.settings.layers import over_defaults
from recokit.settings.recipe import Recipe
from recokit.support.backend import keras, tf
from recokit.testing import planted
from recokit.training.assembly import Shop
from recokit.training.drawing import by_priority
from recokit.training.network.batches import Batches
from recokit.training.network.loss import next_click_loss
from recokit.training.network.negatives import Negatives
from recokit.training.network.trainer import Trainer

SMALL = {"retriever": "exact", "network": {"width": 16}, "training": {"epochs": 2}}
PROBES = list(planted(20, seed=5))


def fit(sessions, options=None, **settings):
    return recokit.Recommender(**over_defaults(SMALL, settings)).fit(sessions, **options or {})


@pytest.fixture(scope="module")
def plain():
    keras.backend.clear_session()  # so that it is built as in a new process, unlike the models it is compared with
    return fit(planted(300))


def test_renaming_ids_changes_nothing_and_so_a_seed_repeats(plain):
    def renamed(item):
        return item[::-1]

    other = fit([list(map(renamed, session)) for session in planted(300)])
    answers = other.recommend_batch([list(map(renamed, session)) for session in PROBES])
    assert [[(renamed(item), score) for item, score in answer] for answer in answers] == plain.recommend_batch(PROBES)
    assert fit(planted(300), seed=1).recommend_batch(PROBES) != plain.recommend_batch(PROBES)


def test_resuming_gives_the_uninterrupted_model(plain, tmp_path, monkeypatch):
    epochs, epoch = [], Trainer.epoch

    def interrupted(self, sessions, number, label):
        epochs.append(label)
        if len(epochs) == 2:
            raise KeyboardInterrupt
        return epoch(self, sessions, number, label)

    monkeypatch.setattr(Trainer, "epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(planted(300), {"checkpoints": tmp_path})
    with pytest.raises(RecokitError, match="unfinished training"):
        recokit.load(tmp_path)
    with pytest.raises(RecokitError, match="other data or settings"):
        fit(planted(301), {"checkpoints": tmp_path, "resume": True})
    resumed = fit(planted(300), {"checkpoints": tmp_path, "resume": True})
    assert epochs.count("Epoch 1/2") == 1
    assert resumed.recommend_batch(PROBES) == plain.recommend_batch(PROBES)


def test_validation_sessions_are_hidden_from_skip_gram_but_end_up_in_the_model():
    embedded = []

    class Watched(SkipGram):
        def embed(self, sessions, width, seed):
            embedded.extend(sessions.item_ids)
            return super().embed(sessions, width, seed)

    model = fit([*planted(300), *[["late-a", "late-b"]] * 40], embedder=Watched())
    assert "item-0" in embedded
    assert "late-a" not in embedded
    assert model.recommend(["late-a"], 1, exclude="current")[0][0] == "late-b"


def test_training_stops_when_validation_stops_gaining():
    model = fit(planted(600), training={"epochs": 40, "patience": 1})
    assert len(model.report["curve"]) < 10


def test_a_small_log_turns_the_reranker_off_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "recokit"):
        model = fit([["a", "b"]], retriever="scann")
    assert "reranker is off" in caplog.text
    assert {item for item, _ in model.recommend(["a"])} == {"a", "b"}


def test_a_reranker_that_hurts_is_turned_off(caplog):
    class Contrary(recokit.Reranker):
        learns = True

        def score(self, shortlist):
            return -shortlist.network

    with caplog.at_level(logging.INFO, "recokit"):
        model = fit(planted(1200), reranker=Contrary(), training={"validation": 0.4, "epochs": 1})
    assert "shows no gain" in caplog.text
    assert model.evaluate(PROBES)["P@20"] > 90


@pytest.mark.parametrize(
    "settings",
    [
        {"training": {"objective": "sampled", "negatives": 16}},
        {"training": {"objective": "in-batch"}},
        {"training": {"objective": "full", "learning_rate": 0.02}},
        {"preset": "paper", "encoder": {"layers": 1}, "training": {"learning_rate": 0.01}},
    ],
)
def test_each_objective_learns_the_pattern(settings):
    settings = dict(settings)
    model = recokit.Recommender(preset=settings.pop("preset", "default"), **over_defaults(SMALL, settings))
    assert model.fit(planted(600)).evaluate(PROBES, k=3)["P@3"] > 90
    assert tf.keras.__version__.startswith("3")  # TensorFlow Recommenders has not changed it


def adopted(lists, table=None):
    sessions = recokit.Sessions.from_lists(lists)
    shop = Shop.of(sessions, table, ())
    return shop.adopt(shop.batch(sessions))


def untrained(sessions, **settings):
    recipe = Recipe.parse(over_defaults(SMALL, settings))
    vectors = np.random.default_rng(0).standard_normal((sessions.catalogue.trained, 17), np.float32)
    return recipe, Network.untrained(recipe.network, recipe.encoder, context_columns(sessions), vectors, 0)


def test_the_loss_is_the_cross_entropy_of_the_scores_that_are_served(monkeypatch):
    monkeypatch.setattr("recokit.training.network.batches.BARE_SHARE", 0)
    cart = {"item_id": "c", "event_type": "cart"}
    sessions = adopted([["a", "b", "a", cart, "b", "b"], list("defgh")])
    recipe, network = untrained(sessions, network={"dropout": 0}, encoder={"dropout": 0})
    step = next(
        Batches(sessions, recipe.training, 64, 32, network.context).epoch(network.vectors, np.random.default_rng(0))
    )
    loss = next_click_loss(network.tower, None, tf.constant(network.vectors[step.rows]), *map(tf.constant, step[1:]))
    expected = 0
    for last in np.delete(np.arange(11), [5, 10]):
        prefix, target = sessions.prefixes(np.array([last]), 32), sessions["item"][last + 1]
        clicks, context = prefix["item"], click_context(prefix, network.context)
        (query,), boosts = network.encode(network.vectors, clicks, context, prefix.offsets)
        copies = np.bincount(clicks, np.exp(boosts), len(network.vectors))
        odds = np.exp(network.vectors @ query) * np.where(copies, copies, 1)
        expected -= np.log(odds[target] / odds.sum())
    assert float(loss) == pytest.approx(expected, rel=1e-4)


def test_a_sampled_step_touches_only_the_rows_that_it_gathers():
    sessions = adopted([[i, i + 1] for i in range(0, 4000, 2)])
    recipe, network = untrained(sessions, training={"negatives": 32})
    trainer = Trainer(network, sessions, recipe.training, 0, 1)
    step = next(
        Batches(sessions, recipe.training, trainer.size, 32, 0).epoch(network.vectors, np.random.default_rng(0))
    )
    trainer._step(*step, np.float32(1))
    changed = np.flatnonzero((trainer.table.numpy() != network.vectors).any(axis=1))
    assert 64 < len(changed) < 200
    assert set(changed) <= set(step.rows)


def test_a_step_also_moves_the_items_that_share_a_trait_with_its_own():
    brands = [None if item % 100 == 0 else f"brand {item // 10}" for item in range(4000)]
    table = pl.DataFrame({"item_id": [*map(str, range(4000))], "brand": brands})
    sessions = adopted([[i, i + 1] for i in range(0, 4000, 2)], table)
    recipe, network = untrained(sessions, training={"negatives": 32})
    trainer = Trainer(network, sessions, recipe.training, 0, 1)
    batches, before = Batches(sessions, recipe.training, trainer.size, 32, 0), trainer._vectors()
    step = next(batches.epoch(network.vectors, np.random.default_rng(0)))
    trainer._step(*step, np.float32(1))
    changed = set(np.flatnonzero((trainer._vectors() != before).any(axis=1)))
    touched = {brands[row] for row in step.rows} - {None}
    assert changed == {*step.rows, *(item for item in range(4000) if brands[item] in touched)}


def test_the_negatives_correction_is_unbiased():
    rng = np.random.default_rng(0)
    vectors, clicked = rng.standard_normal((3000, 9), np.float32), np.arange(5)
    negatives = Negatives(vectors, rng.zipf(1.5, 3000) % 500, 200, rng)
    # What the step is about weighs the most, as in a softmax, and is also what is drawn the most.
    odds = np.exp(vectors[:, :-1] @ vectors[0, :-1] / 2)
    draws = [negatives.draw(clicked, rng) for _ in range(3000)]
    assert np.mean([(odds[rows] / expected).sum() for rows, expected in draws]) == pytest.approx(odds.sum(), rel=0.02)
    assert np.mean([odds[rows].mean() for rows, _ in draws]) > 1.5 * odds.mean()


def test_the_rerankers_drawn_candidates_are_unbiased():
    rng = np.random.default_rng(0)
    chances, odds = np.tile(rng.dirichlet(np.ones(50)), (20_000, 1)), rng.exponential(size=50)
    chances = (chances + 0.02) / 2
    columns, inclusion = by_priority(chances, np.full(len(chances), 7), 10, rng)
    assert (columns[:, 0] == 7).all()
    assert (odds[columns] / inclusion).sum(axis=1).mean() == pytest.approx(odds.sum(), rel=0.01)


def test_the_default_reranker_turns_on_and_helps(model, later_shop):
    without = model.copy()._become(replace(model._fitted, pipeline=replace(model._pipeline, reranker=None)))
    assert model.evaluate(later_shop)["MRR@20"] > without.evaluate(later_shop)["MRR@20"] + 2


def test_the_search_finds_that_long_sessions_need_more_clicks():
    rng = np.random.default_rng(0)
    # Each session comes round to the same 40 items again, which no window of 32 clicks can know.
    log = [np.tile(rng.choice(400, 40, replace=False), 3).tolist() for _ in range(150)]
    model = fit(log, reranker="none", network={"dropout": 0.1}, encoder="stamp", training={"search_minutes": 60})
    assert model.settings["network"] == {**model.settings["network"], "max_clicks": 120, "dropout": 0.1}
    assert model.settings["training"]["search_minutes"] == 0
    assert model.report["validation"]["model"]["P@20"] > 50


def test_a_bot_does_not_outweigh_the_visitors():
    model = recokit.Recommender.baseline("popularity").fit([*planted(300), ["x", "y"] * 500_000, *planted(300)])
    assert model.report["examples"] < 3000
    assert not {"x", "y"} & {item for item, _ in model.recommend([])}


def test_skip_gram_brings_neighbours_together():
    sessions = planted()
    vectors = SkipGram().embed(sessions, 16, 0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    place = np.array([int(item.removeprefix("item-")) for item in sessions.item_ids])
    gaps = abs(place - place[np.argsort(-vectors @ vectors.T)[:, 1]])
    assert np.minimum(gaps, 60 - gaps).max() <= 2
