"""ScaNN on a catalogue that is large enough for its tree."""

import sys

import numpy as np
import pytest

pytest.importorskip("scann", reason="ScaNN has wheels for Linux only")

from recokit.plugins.retrievers import scann


@pytest.fixture(scope="module", params=[scann.CROWDED, 0], ids=["plain", "crowded"])
def indexed(request):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((300, 33))[rng.integers(300, size=23_000)] + 0.6 * rng.standard_normal((23_000, 33))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    vectors, queries, retriever = points[:20_000], points[20_000:], scann.ScaNN()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scann, "CROWDED", request.param)
        retriever.index(vectors, queries[:2000], 20)
        yield retriever, vectors, queries[2000:]


def recall(found, vectors, queries, allowed=True):
    best = np.argpartition(np.where(allowed, -queries @ vectors.T, np.inf), found.shape[1] - 1)[:, : found.shape[1]]
    return (found[:, :, None] == best[:, None]).sum() / best.size


def test_the_recorded_recall_holds_on_new_queries_after_loading(indexed, tmp_path):
    retriever, vectors, queries = indexed
    retriever.save(tmp_path)
    loaded = scann.ScaNN()
    loaded.load(tmp_path, vectors)
    assert loaded.tuning["leaves"] < loaded.tuning["all_leaves"] / 4
    assert loaded.tuning["recall"] >= 0.99
    found = loaded.search(queries, 20)
    assert (found == retriever.search(queries, 20)).all()
    assert np.diff(np.sort(found)).all()  # an item in two leaves comes once
    assert recall(found, vectors, queries) == pytest.approx(loaded.tuning["recall"], abs=0.005)


def test_the_same_vectors_give_the_same_index(indexed, tmp_path_factory):
    _, vectors, queries = indexed
    files = []
    for folder in (tmp_path_factory.mktemp("one"), tmp_path_factory.mktemp("other")):
        retriever = scann.ScaNN()
        retriever.index(vectors, queries, 20)
        retriever.save(folder)
        files.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert [name for name in files[0] if files[0][name] != files[1][name]] == []


@pytest.mark.parametrize("share", [0.9, 0.1, 0.001])
def test_a_mask_still_gives_the_best_allowed_rows(indexed, share):
    retriever, vectors, queries = indexed
    allowed = np.random.default_rng(1).permutation(len(vectors)) < share * len(vectors)
    found = retriever.search(queries[:200], 20, allowed)
    assert allowed[found].all()
    assert recall(found, vectors, queries[:200], allowed) > 0.95


def test_a_saved_index_is_searched_exactly_where_scann_is_missing(indexed, tmp_path, monkeypatch, caplog):
    retriever, vectors, queries = indexed
    retriever.save(tmp_path)
    monkeypatch.setitem(sys.modules, "scann", None)
    loaded = scann.ScaNN()
    loaded.load(tmp_path, vectors)
    assert recall(loaded.search(queries[:50], 20), vectors, queries[:50]) == 1
    assert "ScaNN is not installed" in caplog.text


@pytest.mark.parametrize("given", [0, 1])
def test_a_log_with_hardly_any_queries_still_gets_a_measured_index(indexed, given):
    _, vectors, queries = indexed
    retriever = scann.ScaNN()
    retriever.index(vectors, queries[:given], 20)
    assert recall(retriever.search(queries, 20), vectors, queries) > 0.95
