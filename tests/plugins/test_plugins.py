"""Plugins from other packages, from scripts and from files of vectors."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import recokit
from recokit.plugins.embedders.pretrained import Pretrained
from recokit.testing import planted

ROOT = Path(__file__).parents[2]


def test_the_example_package_installs_and_trains_beside_a_broken_one(tmp_path, write_log):
    source, site = shutil.copytree(ROOT / "examples" / "recokit-conv", tmp_path / "source"), tmp_path / "site"

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site, source)
    (broken := site / "broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[recokit.encoders]\nbroken = no_such_module:Encoder\n")
    listing = python("-m", "recokit.cli", "plugins")
    assert all(text in listing for text in ("conv: A causal", "encoder.span=3", "'broken' fails to load", "stamp:"))
    options = ["--set=encoder.span=2", "--set=network.width=16", "--set=training.epochs=1"]
    python("-m", "recokit.cli", "train", write_log(planted(100)), "--encoder", "conv", "--source", "openers", *options)
    assert json.loads(next((tmp_path / "model").rglob("model.json")).read_text())["settings"]["sources"]["openers"]
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", source)
    with pytest.raises(recokit.RecokitError, match="no encoder 'conv'"):
        recokit.load(tmp_path / "model")


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "tutorial"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["model"].evaluate(names["test"])["P@20"] > 50


@pytest.mark.parametrize("form", ["word2vec", "list column", "columns"])
def test_pretrained_vectors_reach_their_items(tmp_path, form):
    path = tmp_path / ("vectors.txt" if form == "word2vec" else "vectors.parquet")
    if form == "word2vec":
        path.write_bytes(b"\xef\xbb\xbf2 2\r\nred mug 1 2 \r\n007 3 4\r\n\r\n")
    else:
        numbers = {"vector": [[1.0, 2], [3.0, 4]]} if form == "list column" else {"x": [1.0, 3], "y": [2.0, 4]}
        pl.DataFrame({"id": ["red mug", "007"], **numbers}).write_parquet(path)
    vectors = Pretrained(path=path).embed(recokit.Sessions.from_lists([["007", "other", "red mug"]]), 4, 0)
    assert vectors[[0, 2]].tolist() == [[3, 4, 0, 0], [1, 2, 0, 0]]
    assert np.abs(vectors[1]).min() > 0
    with pytest.raises(recokit.RecokitError, match="none of the log's items"):
        Pretrained(path=path).embed(planted(5), 4, 0)
