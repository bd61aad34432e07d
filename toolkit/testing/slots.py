"""Checks of embedders, encoders, retrievers and rerankers. Most train a small model with the plugin."""

from copy import copy
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from recokit.contracts import Component, Embedder, Encoder, Retriever
from recokit.data.sessions import Sessions
from recokit.recommender import Recommender, load

ITEMS, WIDTH = 60, 16

_models: dict[object, Recommender] = {}  # the checks of one plugin share a training


def planted(sessions: int = 1200, seed: int = 0) -> Sessions:
    """Generated walks around a ring of items: each click is on the item after the last one."""
    rng = np.random.default_rng(seed)
    walks = zip(rng.integers(ITEMS, size=sessions), rng.integers(2, 8, sessions), strict=True)
    return Sessions.from_lists([f"item-{(start + step) % ITEMS}" for step in range(length)] for start, length in walks)


def learns_a_planted_pattern(plugin: Component) -> None:
    hits = _trained(plugin).evaluate(planted(100, seed=1), k=10)["P@10"]
    assert hits > 90, f"the next item of the ring is in only {hits:.0f}% of the answers, and guessing gets 17%"


def ignores_the_rest_of_the_batch(plugin: Component) -> None:
    model, sessions = _trained(plugin), [*planted(40, seed=2), [], ["unknown"], [f"item-{i}" for i in range(50)]]
    _assert_same([model.recommend(each, k=3) for each in sessions], model.recommend_batch(sessions, k=3), "in a batch")


def survives_saving(plugin: Component) -> None:
    model, sessions = _trained(plugin), list(planted(20, seed=2))
    with TemporaryDirectory() as folder:
        model.save(folder)
        loaded = load(folder)
    _assert_same(model.recommend_batch(sessions, k=3), loaded.recommend_batch(sessions, k=3), "after loading")


def sees_no_later_click(encoder: Encoder) -> None:
    from recokit.support.backend import tf

    rng, layer = np.random.default_rng(0), encoder.build(WIDTH, 8)

    def states(clicks: Any) -> Any:
        extras = {name: tf.constant(clicks[..., :1]) for name in encoder.inputs}
        for name in extras.keys() & {"rows", "event", "gap"}:
            extras[name] = tf.constant((clicks[..., :3] > 0).sum(axis=-1, keepdims=True, dtype=np.int32))
        return np.asarray(layer(tf.constant(clicks), training=False, **extras))

    clicks = rng.standard_normal((3, 8, WIDTH), np.float32)
    states(clicks)
    for weight in layer.trainable_weights:  # weights that start at zero would hide a leak
        weight.assign_add(0.1 * rng.standard_normal(weight.shape, np.float32))
    whole = states(clicks)
    for seen in range(1, 8):
        assert np.allclose(states(clicks[:, :seen]), whole[:, :seen], atol=1e-4), f"click {seen} sees later clicks"


def repeats_with_its_seed(embedder: Embedder) -> None:
    first, second = (embedder.embed(planted(200), WIDTH, seed=3) for _ in range(2))
    assert np.array_equal(first, second), "the same seed gives other vectors"


def finds_the_best_allowed_items(retriever: Retriever) -> None:
    rng, retriever = np.random.default_rng(0), copy(retriever)
    vectors, queries = rng.standard_normal((2000, WIDTH), np.float32), rng.standard_normal((300, WIDTH), np.float32)
    retriever.index(vectors, queries[100:], 10)
    for share in (1, 0.3, 0.005):
        allowed = rng.permutation(len(vectors)) < share * len(vectors)
        found = retriever.search(queries[:100], 10, None if share == 1 else allowed)
        best = np.argsort(np.where(allowed, -queries[:100] @ vectors.T, np.inf))[:, :10]
        assert all(len(set(rows)) == 10 for rows in found) and allowed[found].all(), "not 10 distinct, allowed rows"
        assert (found[:, :, None] == best[:, None]).sum() > 0.9 * best.size, "it misses the best rows"


def _trained(plugin: Component) -> Recommender:
    if (key := (type(plugin), repr(plugin))) not in _models:
        parts: dict[str, Any] = {"retriever": "exact", "reranker": "none", plugin.kind: plugin}
        # Validation would switch a bad reranker off, and the network alone would then pass for it.
        training = {"epochs": 1, "validation": 0.3, "keep_reranker": True}
        model = Recommender(**parts, network={"width": WIDTH}, training=training)
        _models[key] = model.fit(planted())
    return _models[key]


def _assert_same(expected: list[Any], found: list[Any], when: str) -> None:
    for one, other in zip(expected, found, strict=True):
        assert np.allclose([score for _, score in one], [score for _, score in other], atol=1e-4), (
            f"scores differ {when}"
        )
        assert [item for item, _ in one] == [item for item, _ in other], f"items differ {when}"
