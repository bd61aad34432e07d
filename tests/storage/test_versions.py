"""A model folder is whole or it is refused."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import recokit
from recokit import RecokitError
from recokit.counts.ring import Counts
from recokit.storage import versions


def baseline(*items):
    return recokit.Recommender.baseline("session-knn").fit([items])


def test_a_moved_model_answers_the_same_and_holds_no_pickle(model, tmp_path, later_shop):
    model.copy().save(tmp_path / "here")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert recokit.load(tmp_path / "there").recommend_batch(later_shop) == model.recommend_batch(later_shop)
    files = [path for path in (tmp_path / "there" / "versions").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".npy", ".npz", ".pb", ".pbtxt", ".tflite"}
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parents[1] / "formats").glob("*/")), ids=lambda path: path.name
)
def test_every_stored_format_still_opens(folder):
    """Each folder is a model of the generated shop, as that format stored it. They are never rewritten."""
    pytest.importorskip("scann", reason="ScaNN has wheels for Linux only")
    for session, expected in json.loads((folder / "answers.json").read_text()):
        assert dict(recokit.load(folder).recommend(session, 3)) == pytest.approx(dict(expected), abs=1e-3)


def test_a_failed_save_leaves_the_old_model(tmp_path, monkeypatch):
    baseline("a", "b").save(tmp_path)

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(Counts, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        baseline("c", "d").save(tmp_path)
    assert recokit.load(tmp_path).item_ids == ["a", "b"]
    assert len(list((tmp_path / "versions").iterdir())) == 1


def test_a_reader_sees_whole_models_while_another_saves(tmp_path):
    models = [baseline("a", "b"), baseline("c", "d", "e")]
    models[0].save(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(lambda: [models[turn % 2].save(tmp_path) for turn in range(40)])
        while not saving.done():
            assert recokit.load(tmp_path).recommend([]) in [model.recommend([]) for model in models]
        saving.result()


def test_rollback_swaps_the_last_two(tmp_path):
    for items in ("ab", "cd", "ef"):
        baseline(*items).save(tmp_path)
    for expected in ("cd", "ef"):
        versions.rollback(tmp_path)
        assert recokit.load(tmp_path).item_ids == list(expected)


def test_damage_to_any_file_is_refused(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    for path in [path for path in folder.rglob("*") if path.is_file() and path.name != versions.LOCK]:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(RecokitError, match="damaged"):
            recokit.load(folder)
        path.write_bytes(whole)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(RecokitError, match="upgrade recokit"):
        recokit.load(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_saving_never_touches_a_folder_that_is_not_a_model(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(RecokitError, match="not a model"):
        baseline("a", "b").save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"mine": 1}')]
