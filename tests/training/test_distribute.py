"""Training on several devices and in several processes."""

import json
import os
import subprocess
import sys

import pytest
from postgres_server import free_port

import recokit

SETTINGS = {"retriever": "exact", "reranker": "none", "network": {"width": 16}, "training": {"epochs": 2}}
MIRRORED = f"""
import tensorflow as tf, recokit
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = recokit.Recommender(**{SETTINGS}).fit(recokit.demo_shop(4000))
model.save("model")
"""


@pytest.fixture(scope="module")
def alone(shop, later_shop):
    return recokit.Recommender(**SETTINGS).fit(shop).evaluate(later_shop)["P@20"]


def test_two_workers_reach_the_accuracy_of_one(alone, shop, later_shop, write_log, tmp_path):
    cluster, log = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}, write_log(shop)
    flags = ["--retriever=exact", "--reranker=none", "--set=network.width=16", "--set=training.epochs=2"]
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", "recokit.cli", "train", log, "--out", tmp_path / f"model{index}", *flags],
            env=os.environ
            | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})},
        )
        for index in range(2)
    ]
    try:
        assert [worker.wait(240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    model = recokit.load(tmp_path / "model0")
    assert model.report["replicas"] == 2
    assert model.evaluate(later_shop)["P@20"] == pytest.approx(alone, abs=2)
    assert not (tmp_path / "model1").exists()


def test_two_mirrored_devices_reach_the_accuracy_of_one(alone, later_shop, tmp_path):
    subprocess.run([sys.executable, "-c", MIRRORED], cwd=tmp_path, check=True)
    model = recokit.load(tmp_path / "model")
    assert model.report["replicas"] == 2
    assert model.evaluate(later_shop)["P@20"] == pytest.approx(alone, abs=2)
