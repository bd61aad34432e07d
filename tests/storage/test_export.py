"""The SavedModel, loaded by TensorFlow alone."""

import json
import subprocess
import sys

import pytest

import recokit
from recokit.settings.layers import IDS_ONLY

LOADER = """
import json, sys
sys.modules.update(dict.fromkeys(["recokit", "scann", "tensorflow_recommenders", "tf_keras"]))
import tensorflow as tf
serve = tf.saved_model.load("saved-model").signatures["serving_default"]
found = serve(sessions=tf.constant(json.load(sys.stdin)), k=tf.constant(5))["item_ids"].numpy()
print(json.dumps([[item.decode() for item in row] for row in found]))
"""


def test_the_export_answers_like_the_network(run, shop, later_shop):
    small = {"network": {"width": 16}, "training": {"epochs": 1}}
    model = recokit.Recommender(retriever="exact", reranker=None, **small, **IDS_ONLY)
    model.fit(shop).save("model")
    assert "reranker is not included" in run("export", "model")
    sessions = [*list(later_shop)[:30], [], ["?"], ["red mug", "?", "red mug"], model.item_ids[:50]]
    padded = [session + [""] * (60 - len(session)) for session in sessions]
    loaded = subprocess.run([sys.executable, "-c", LOADER], input=json.dumps(padded), text=True, capture_output=True)
    assert loaded.returncode == 0, loaded.stderr
    assert json.loads(loaded.stdout) == [[item for item, _ in answer] for answer in model.recommend_batch(sessions, 5)]
    with pytest.raises(recokit.RecokitError, match="exists"):
        model.export("saved-model")
