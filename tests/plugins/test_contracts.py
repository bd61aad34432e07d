"""Every built-in plugin passes the checks that third parties get, and the checks catch what they claim to."""

import json
from itertools import cycle, product

import numpy as np
import pytest

import recokit
from recokit import testing
from recokit.contracts import KINDS
from recokit.settings.registry import find, installed
from recokit.support.backend import keras

QUICK = {"network": {"width": 16}, "training": {"epochs": 1}}
BLIND = ("popularity", "popular-now", "recently-viewed")  # to which item follows which, by design
BUILT_IN = {kind: [n for n, p in installed(kind).items() if p.value.startswith("recokit.")] for kind in KINDS}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    vectors = np.random.default_rng(0).standard_normal((testing.ITEMS, 8))
    lines = [f"item-{i} {' '.join(map(str, vector))}" for i, vector in enumerate(vectors)]
    path.write_text("\n".join([f"{testing.ITEMS} 8", *lines]))
    return lambda kind, name: find(kind, name)(**({"path": path} if name == "pretrained" else {}))


@pytest.mark.parametrize(
    ("kind", "name", "check"),
    [
        (kind, name, check)
        for kind, names in BUILT_IN.items()
        for name in names
        for check in testing.checks(kind)
        if not (name in BLIND and check is testing.learns_a_planted_pattern)
    ],
)
def test_contract(build, kind, name, check):
    check(build(kind, name))


def test_the_papers_decoder_sees_no_later_click():
    testing.sees_no_later_click(find("encoder", "transformer")(layers=2, decoder=True, positions="sinusoidal"))


def test_the_checks_catch_a_look_ahead():
    class Peeking(recokit.Encoder):
        def build(self, width, max_clicks):
            return keras.layers.Conv1D(width, 3, padding="same")

    with pytest.raises(AssertionError, match="sees later clicks"):
        testing.sees_no_later_click(Peeking())


def test_the_checks_catch_a_model_that_ignores_the_session(build):
    with pytest.raises(AssertionError, match="next item of the ring"):
        testing.learns_a_planted_pattern(build("reranker", "popularity"))


def mixtures():
    """Every encoder with every embedder; the retrievers and rerankers take turns."""
    turns = zip(cycle(BUILT_IN["retriever"]), cycle([*BUILT_IN["reranker"], "none"]))
    return [(*pair, *next(turns)) for pair in product(BUILT_IN["encoder"], BUILT_IN["embedder"])]


@pytest.mark.parametrize(("encoder", "embedder", "retriever", "reranker"), mixtures())
def test_a_mixture_trains_saves_loads_and_streams(build, run, tmp_path, encoder, embedder, retriever, reranker):
    model = recokit.Recommender(build("embedder", embedder), encoder, retriever, reranker, **QUICK)
    model.fit(testing.planted(150)).save(tmp_path / "model")
    session = ["item-3", "item-4"]
    (tmp_path / "clicks.jsonl").write_text(
        "".join(json.dumps({"session_id": "s", "item_id": i}) + "\n" for i in session)
    )
    answer = json.loads(run("stream", "model", "-k", 3, "--input", "clicks.jsonl").splitlines()[-1])
    assert [each["item_id"] for each in answer["recommendations"]] == [i for i, _ in model.recommend(session, 3)]
