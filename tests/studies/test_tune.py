"""`tune`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import recokit
from recokit.testing import planted

SMALL = ("--set", "network.width=16", "--set", "training.epochs=1", "--retriever", "exact")


@pytest.mark.slow
def test_tune_goes_on_and_writes_a_config_that_trains(run, write_log):
    log = write_log(planted(100))
    for trials in (2, 1):
        run("tune", log, "--trials", trials, *SMALL)
    with closing(sqlite3.connect("tuned.toml.db")) as trials:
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


def test_tune_trains_with_the_item_table_and_keeps_its_trials_apart(run, write_log, shop):
    recokit.demo_items().write_csv("items.csv")
    flags = ("tune", write_log(shop.split(300)[1]), "--preset", "recently-viewed", "--trials", 1)
    run(*flags)
    run(*flags, "--items", "items.csv")
    with closing(sqlite3.connect("tuned.toml.db")) as trials:
        query = "select value from trial_values join trials using (trial_id) group by study_id order by study_id"
        (without,), (with_table,) = trials.execute(query)
    assert with_table > without
    pl.DataFrame({"item_id": ["other"], "category": ["x"]}).write_csv("items.csv")
    with pytest.raises(recokit.RecokitError, match="none of the item table's"):
        run(*flags, "--items", "items.csv")
