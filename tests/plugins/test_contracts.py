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
from recokit.testing import parts, slots

BLIND = ("popularity", "popular-now", "recently-viewed")  # to which item follows which, by design
QUICK = {"network": {"width": 16}, "training": {"epochs": 1, "validation": 0.4, "keep_reranker": True}}
BUILT_IN = {kind: [n for n, p in installed(kind).items() if p.value.startswith("recokit.")] for kind in KINDS}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    vectors = np.random.default_rng(0).standard_normal((slots.ITEMS, 8))
    lines = [f"item-{i} {' '.join(map(str, vector))}" for i, vector in enumerate(vectors)]
    path.write_text("\n".join([f"{slots.ITEMS} 8", *lines]))
    return lambda kind, name: find(kind, name)(**({"path": path} if name == "pretrained" else {}))


@pytest.mark.parametrize(
    ("kind", "name", "check"),
    [
        (kind, name, check)
        for kind, names in BUILT_IN.items()
        for name in names
        for check in testing.checks(kind)
        if not (name in BLIND and check is slots.learns_a_planted_pattern)
    ],
)
def test_contract(build, kind, name, check):
    check(build(kind, name))


def test_the_papers_decoder_sees_no_later_click():
    slots.sees_no_later_click(find("encoder", "transformer")(layers=2, decoder=True, positions="sinusoidal"))


def test_the_checks_catch_a_look_ahead():
    class Peeking(recokit.Encoder):
        def build(self, width, max_clicks):
            return keras.layers.Conv1D(width, 3, padding="same")

    with pytest.raises(AssertionError, match="sees later clicks"):
        slots.sees_no_later_click(Peeking())


def test_the_checks_catch_a_model_that_ignores_the_session(build):
    with pytest.raises(AssertionError, match="next item of the ring"):
        slots.learns_a_planted_pattern(build("reranker", "popularity"))


@pytest.mark.slow
def test_the_checks_catch_a_reranker_that_validation_would_switch_off():
    class Negating(find("reranker", "listwise")):
        def score(self, shortlist):
            return -super().score(shortlist)

    with pytest.raises(AssertionError, match="next item of the ring"):
        slots.learns_a_planted_pattern(Negating())


class Clicks(recokit.Feature):
    """Sound. Each class below spoils it in one way."""

    columns = ("clicks",)

    def fit(self, batch):
        self.clicks = np.bincount(batch["item"], minlength=1000)

    def observe(self, clicks):
        np.add.at(self.clicks, clicks.items, 1)

    def describe(self, batch, rows):
        return [batch.lookup(self.clicks, rows)]

    def save(self, folder):
        np.save(folder / "clicks.npy", self.clicks)

    def load(self, folder):
        self.clicks = np.load(folder / "clicks.npy")


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        (parts.copes_with_any_session, {"describe": lambda self, batch, rows: [batch.catalogue.popularity[rows]]}),
        (parts.copes_with_any_session, {"describe": lambda self, batch, rows: [np.where(rows < 0, np.nan, 1)]}),
        (parts.copes_with_any_session, {"columns": ("one", "two")}),
        (parts.answers_each_session_alone, {"describe": lambda self, batch, rows: [rows + len(batch)]}),
        (parts.answers_the_same_after_loading, {"load": lambda self, folder: None}),
        (parts.observes_on_its_own_copy, {"copy": lambda self: self}),
        (parts.answers_as_of_each_moment, {"reads_moments": True}),
    ],
)
def test_the_checks_catch_a_faulty_feature(check, fault):
    check(Clicks())
    with pytest.raises(AssertionError):
        check(type("Faulty", (Clicks,), fault)())


def test_the_checks_catch_a_source_of_rows_that_do_not_exist():
    class Wild(recokit.Source):
        def propose(self, batch, search):
            return np.full((len(batch), 1), 10**6)

    with pytest.raises(AssertionError, match="no row"):
        parts.copes_with_any_session(Wild())


def test_a_saved_reranker_checks_its_features_on_load(tmp_path, monkeypatch):
    recokit.Recommender(encoder="none", features=[Clicks()]).fit(testing.planted()).save(tmp_path)
    assert recokit.load(tmp_path).evaluate(testing.planted(50, seed=1), k=1)["P@1"] > 90
    monkeypatch.setattr(Clicks, "columns", ("renamed",))
    with pytest.raises(recokit.RecokitError, match="fitted on the feature 'clicks'"):
        recokit.load(tmp_path)


def mixtures():
    """Every encoder with every embedder; the retrievers and rerankers take turns."""
    turns = zip(cycle(BUILT_IN["retriever"]), cycle([*BUILT_IN["reranker"], "none"]))
    return [(*pair, *next(turns)) for pair in product(BUILT_IN["encoder"], BUILT_IN["embedder"])]


@pytest.mark.parametrize(("encoder", "embedder", "retriever", "reranker"), mixtures())
def test_a_mixture_trains_saves_loads_and_streams(build, run, tmp_path, encoder, embedder, retriever, reranker):
    model = recokit.Recommender(build("embedder", embedder), encoder, retriever, reranker, **QUICK)
    model.fit(testing.planted(600 if reranker == "listwise" else 150)).save(tmp_path / "model")
    assert (recokit.load(tmp_path / "model")._pipeline.reranker is None) == (reranker == "none")
    session = ["item-3", "item-4"]
    (tmp_path / "clicks.jsonl").write_text(
        "".join(json.dumps({"session_id": "s", "item_id": i}) + "\n" for i in session)
    )
    answer = json.loads(
        run("stream", "model", "-k", 3, "--no-learn", "--exclude", "none", "--input", "clicks.jsonl").splitlines()[-1]
    )
    assert [each["item_id"] for each in answer["recommendations"]] == [i for i, _ in model.recommend(session, 3)]
