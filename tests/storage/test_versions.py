"""A model folder is whole or it is refused."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import recokit
from recokit import RecokitError
from recokit.storage import versions


def baseline(*items):
    return recokit.Recommender.baseline("session-knn").fit([items])


def test_a_moved_model_answers_the_same_and_holds_no_pickle(model, tmp_path, later_shop):
    model.copy().save(tmp_path / "here")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert recokit.load(tmp_path / "there").recommend_batch(later_shop) == model.recommend_batch(later_shop)
    files = [path for path in (tmp_path / "there" / "versions").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".npy", ".npz", ".pb", ".pbtxt", ".tflite", ".parquet"}
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parents[1] / "formats").glob("*/")), ids=lambda path: path.name
)
def test_every_stored_format_still_opens(folder):
    """Each folder is a model of the generated shop, as that format stored it. They are never rewritten."""
    model = recokit.load(folder)
    for session, expected, *goal in json.loads((folder / "answers.json").read_text()):
        assert dict(model.recommend(session, 3, goal=next(iter(goal), None))) == pytest.approx(dict(expected), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("number", ["1", "2"])
def test_a_warm_start_goes_on_from_every_stored_format(number, tmp_path, later_shop):
    old = recokit.load(Path(__file__).parents[1] / "formats" / number)
    old.warm_start([["green tent", "new pegs"]] * 60 + list(recokit.demo_shop(2000, seed=2))).save(tmp_path)
    new = recokit.load(tmp_path)
    assert "new pegs" in dict(new.recommend(["green tent"]))
    assert new.evaluate(later_shop)["P@20"] > old.evaluate(later_shop)["P@20"] - 2


def test_a_failed_save_leaves_the_old_model(tmp_path, monkeypatch):
    baseline("a", "b").save(tmp_path)

    def full_disk(*_, **__):
        raise OSError("no space left")

    monkeypatch.setattr("numpy.savez", full_disk)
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


def served(folder):
    return "".join(recokit.load(folder).item_ids)


def test_five_versions_are_kept_and_each_rollback_goes_further_back(tmp_path):
    for last in "1234567":
        baseline("a", last).save(tmp_path)
    assert len(list((tmp_path / "versions").iterdir())) == 5
    for expected in ("a6", "a5", "a4", "a3"):
        versions.rollback(tmp_path)
        assert served(tmp_path) == expected
    with pytest.raises(RecokitError, match="no previous model"):
        versions.rollback(tmp_path)
    for expected in ("a4", "a5", "a6", "a7"):
        versions.undo_rollback(tmp_path)
        assert served(tmp_path) == expected
    with pytest.raises(RecokitError, match="nothing to undo"):
        versions.undo_rollback(tmp_path)


def test_a_rollback_returns_to_neither_a_withdrawn_nor_a_damaged_version(tmp_path):
    good, damaged, withdrawn, newest = (baseline("a", last) for last in "1234")
    for model in (good, damaged, withdrawn):
        model.save(tmp_path)
    versions.rollback(tmp_path)
    newest.save(tmp_path)
    (tmp_path / "versions" / damaged.version / "model.json").unlink()
    assert versions.rollback(tmp_path) == good.version


def test_a_folder_of_format_1_takes_a_new_version_and_rolls_back_to_its_own(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats" / "1", tmp_path / "model")
    before = recokit.load(folder)
    baseline("a", "b").save(folder)
    assert json.loads((folder / "manifest.json").read_text())["format"] == 2
    assert versions.rollback(folder) == before.version
    assert recokit.load(folder).recommend(before.item_ids[:2]) == before.recommend(before.item_ids[:2])


def test_of_two_saves_that_went_on_from_one_version_the_second_is_refused(tmp_path):
    def write(place):
        (place / "weights").write_text("1")

    parent = versions.publish(tmp_path, write)
    with ThreadPoolExecutor(2) as pool:
        saves = [pool.submit(versions.publish, tmp_path, write, parent) for _ in range(2)]
    (refused,) = filter(None, (save.exception() for save in saves))
    assert "run the warm start again" in str(refused)
    assert [save.result() for save in saves if not save.exception()] == [versions.current_version(tmp_path)]


def test_a_save_removes_what_killed_saves_left(tmp_path):
    for left in (".recokit-a1b2c3d4", "versions/20270101T000000-00000000"):
        (tmp_path / left).mkdir(parents=True)
        (tmp_path / left / "half").touch()
    baseline("a", "b").save(tmp_path)
    assert not [*tmp_path.rglob("half"), *tmp_path.glob(".recokit-*")]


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
