"""Items that come after the first training get their vectors from the file too."""

import numpy as np
import polars as pl
import pytest

import recokit
from recokit.plugins.embedders.pretrained import Pretrained
from recokit.testing.slots import ITEMS, planted


def vectors_file(path, vectors):
    pl.DataFrame({"id": list(vectors), "vector": np.array(list(vectors.values()))}).write_parquet(path)
    return Pretrained(path=path)


@pytest.mark.parametrize("size", [8, 16, 40])
def test_a_new_item_lands_beside_its_twin_however_training_has_turned_the_vectors(size, tmp_path):
    rng = np.random.default_rng(0)
    known = dict(zip(map(str, range(200)), rng.standard_normal((200, size)), strict=True))
    embedder = vectors_file(tmp_path / "vectors.parquet", known | {"twin": known["7"]})
    trained = (
        embedder.embed(recokit.Sessions.from_lists([list(known)]), 16, 0) @ np.linalg.qr(rng.normal(size=(16, 16)))[0]
    )
    guesses = rng.standard_normal((2, 16))
    unlisted, twin = embedder.embed_later([*known, "unlisted", "twin"], trained, guesses)
    assert (unlisted == guesses[0]).all()
    assert twin @ trained[7] / np.linalg.norm(twin) / np.linalg.norm(trained[7]) > 0.97


@pytest.mark.slow
def test_items_of_the_held_out_sessions_and_of_a_warm_start_get_their_vectors(tmp_path, caplog):
    rng, path = np.random.default_rng(0), tmp_path / "vectors.parquet"
    known = {f"item-{number}": rng.standard_normal(32) for number in range(ITEMS)}
    embedder = vectors_file(path, known | {"held-out": known["item-10"], "later": known["item-20"]})
    training = {"epochs": 1, "item_learning_rate": 0.005}
    model = recokit.Recommender(embedder, reranker=None, network={"width": 32}, training=training)
    model.fit([*planted(300), ["item-40", "held-out"]])
    assert model.similar_items("held-out", 1)[0][0] == "item-10"
    model = model.warm_start([["item-50", "later"], *planted(400, seed=5)], force=True)
    assert model.similar_items("later", 1)[0][0] == "item-20"
    path.unlink()
    assert "last" in model.warm_start([["item-1", "last"], *planted(400, seed=6)], force=True)
    assert "vectors.parquet is missing" in caplog.text
