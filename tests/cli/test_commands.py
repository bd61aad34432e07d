"""The commands, as a user types them."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import recokit
from recokit.testing import planted

SMALL = ("--set", "network.width=16", "--set", "training.epochs=1")


def process(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "recokit.cli", *arguments], cwd=cwd, text=True, capture_output=True)


def test_the_demo_works_as_typed_and_so_does_the_command_it_suggests(run, tmp_path):
    demo = process("train", "--embedder", "skipgram", "--encoder", "transformer", cwd=tmp_path)
    assert demo.returncode == 0, demo.stderr
    assert "generated" in demo.stderr
    assert "popularity" in demo.stdout
    assert not any(noise in demo.stderr.lower() for noise in ("tensorflow", "absl", "cuda", "warning"))
    assert "why" in run(*shlex.split(demo.stdout.partition("Try next: recokit")[2]))
    assert sorted(path.name for path in (tmp_path / "demo-model").glob("[!.]*")) == ["manifest.json", "versions"]


def test_help_import_and_inspect_do_not_load_tensorflow(write_log):
    code = f"""
import sys, recokit, recokit.cli
for arguments in (["--help"], ["train", "--help"], ["inspect", {str(write_log(planted(5)))!r}]):
    recokit.cli.app(arguments, standalone_mode=False)
sys.exit("tensorflow" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_settings_come_in_layers_and_the_test_file_shapes_nothing(run, write_log):
    Path("my.toml").write_text("seed = 3\n[encoder]\nlayers = 2\nheads = 4\n")
    flags = (write_log(planted(200)), "--config", "my.toml", "--set", "encoder.heads=1", "--retriever", "exact", *SMALL)
    assert "test, model" in run("train", *flags, "--test", write_log([["item-1", "only in test"]] * 50, "test.csv"))
    run("train", *flags, "--out", "untested")
    model, untested = recokit.load("model"), recokit.load("untested")
    assert (model.settings["seed"], model.settings["encoder"]["layers"], model.settings["encoder"]["heads"]) == (
        3,
        2,
        1,
    )
    assert model.recommend(["item-1"], 100) == untested.recommend(["item-1"], 100)


def test_the_commands_give_what_python_gives(run, model, model_folder, later_shop, write_log):
    later_shop = list(later_shop)  # only the ids, as the file has them
    log = write_log(later_shop)
    assert json.loads(run("evaluate", model_folder, log, "--json", "-k", 5, "--exclude", "seen")) == model.evaluate(
        later_shop, 5, exclude="seen"
    )
    assert "replay" in run("evaluate", model_folder, log, "--replay")
    printed = json.loads(run("recommend", model_folder, "green tent", "--json", "--block", "green tent"))
    expected = model.recommend(["green tent"], rules=recokit.Rules(block=["green tent"]))
    assert [(each["item_id"], each["score"]) for each in printed] == expected
    run("recommend", model_folder, "--input", log, "--output", "answers.parquet", "-k", 2)
    written = pl.read_parquet("answers.parquet")["item_id"].to_list()
    assert written == [item for answer in model.recommend_batch(later_shop, 2) for item, _ in answer]


def test_scoring_a_log_of_other_ids_says_so(run, write_log, model_folder, caplog):
    run("recommend", model_folder, "--input", write_log([["green tent", *"abcdefg"]]), "--output", "answers.csv")
    assert "does not know 'a', 'b', 'c', 'd', 'e' and 2 more of the 8 items" in caplog.text


def test_a_warm_start_replaces_the_model_and_rollback_brings_it_back(run, write_log):
    run("train", write_log(planted(300)), "--preset", "session-knn")
    run("train", write_log([["new", "item-1"], *planted(200, seed=1)], "later.csv"), "--from", "model")
    assert "new" in recokit.load("model")
    run("rollback", "model")
    assert "new" not in recokit.load("model")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "missing.csv", "--preset", "popularity"], "missing.csv"),
        (["train", "--preset", "fastest"], "no preset 'fastest'"),
        (["train", "--set", "epochs"], "SECTION.OPTION=VALUE"),
        (["train", "--out", "."], "not a model folder"),
        (["train", "--preset", "popularity", "--resume"], "no unfinished training"),
        (["recommend", "nowhere", "a"], "not a model folder"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_exit(tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    result = process(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
