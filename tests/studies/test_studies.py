"""`compare` and `tune`."""

import json
import sqlite3
from pathlib import Path

import pytest

import recokit
from recokit.testing import planted

SMALL = ("--set", "network.width=16", "--set", "training.epochs=1", "--retriever", "exact")


def test_compare_reports_what_each_variant_gets_and_escapes_ids(run, write_log):
    train, test = ([[f"<b>{item}$_$" for item in each] for each in planted(n, seed)] for n, seed in ((200, 0), (50, 1)))
    logs = (write_log(train), "--test", write_log(test, "test.csv"))
    assert "embedder=random" in run("compare", *logs, "--vary", "embedder=random", "--seeds", 2, "-k", 2, *SMALL)
    variants = {each["name"]: each for each in json.loads(Path("comparison/results.json").read_text())["variants"]}
    assert list(variants) == ["embedder=random", "popularity", "item-knn", "session-knn"]
    assert [each["seed"] for each in variants["embedder=random"]["runs"]] == [0, 1]
    knn, expected = variants["item-knn"], recokit.Recommender.baseline("item-knn").fit(train).evaluate(test, 2)
    assert knn["MRR@2"]["low"] < knn["MRR@2"]["mean"] == expected["MRR@2"] < knn["MRR@2"]["high"]
    for groups in knn["breakdown"].values():
        hits = sum(group["examples"] * group["P@2"]["mean"] for group in groups.values())
        assert hits / expected["examples"] == pytest.approx(expected["P@2"], abs=0.01)
    assert variants["popularity"]["coverage"] == pytest.approx(100 * 2 / 60)
    page = Path("comparison/report.html").read_text()
    assert "&lt;b&gt;item" in page
    assert "<b>" not in page
    assert page.count('src="') == page.count('src="data:image/png') == 3


def test_tune_goes_on_and_writes_a_config_that_trains(run, write_log):
    log = write_log(planted(100))
    for trials in (2, 1):
        run("tune", log, "--trials", trials, *SMALL)
    with sqlite3.connect("tuned.toml.db") as trials:
        assert trials.execute("select count(*) from trials where state = 'COMPLETE'").fetchone() == (3,)
        searched = {name for (name,) in trials.execute("select param_name from trial_params")}
    assert {"embedder.window", "encoder.layers"} <= searched
    assert "training.epochs" not in searched
    run("train", log, "--config", "tuned.toml")
    assert recokit.load("model").settings["network"]["width"] == 16


def test_tune_leaves_a_users_own_config_alone(run, write_log):
    Path("tuned.toml").write_text("seed = 1")
    with pytest.raises(recokit.RecokitError, match="choose another file"):
        run("tune", write_log(planted(100)), *SMALL)
    assert Path("tuned.toml").read_text() == "seed = 1"
