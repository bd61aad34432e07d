"""As a graph and compiled, the encoder gives what its Keras layers give."""

import logging
from itertools import pairwise

import numpy as np
import pytest

import recokit
from recokit.network import programs
from recokit.network.lite import Lite
from recokit.network.network import FORMAT_1_PROGRAM, PROGRAM, Network, Weights
from recokit.settings.layers import NetworkConfig
from recokit.settings.registry import find, installed
from recokit.support.arrays import offsets_of
from recokit.support.backend import keras, tf

pytestmark = pytest.mark.slow

ITEMS = 50
BUILT_IN = [name for name, point in installed("encoder").items() if point.module.startswith("recokit.plugins.")]


class Unusual(recokit.Encoder):
    """Uses an operation that LiteRT lacks."""

    def build(self, width, max_clicks):
        return keras.Sequential([keras.layers.Dense(width), keras.layers.Activation(tf.math.special.bessel_j0)])


class Plain(recokit.Encoder):
    def build(self, width, max_clicks):
        return keras.layers.Dense(width)


class Incoming(recokit.Encoder):
    """Each click hears from the clicks that led to its item. TensorFlow's own interpreter gives NaN for it."""

    def build(self, width, max_clicks):
        return IncomingLayer(width)


class IncomingLayer(keras.layers.Layer):
    def __init__(self, width):
        super().__init__()
        self.message = keras.layers.Dense(width)

    def call(self, x):
        unit = tf.math.l2_normalize(x, -1)
        same = tf.linalg.band_part(tf.cast(tf.matmul(unit, unit, transpose_b=True) > 0.999, x.dtype), -1, 0)
        shares = same / tf.maximum(tf.reduce_sum(same, -1, keepdims=True), 1.0)
        return x + self.message(shares @ tf.pad(x, [[0, 0], [1, 0], [0, 0]])[:, :-1])


def untrained(encoder, head="cosine"):
    vectors = np.random.default_rng(0).standard_normal((ITEMS, 9), np.float32)
    return Network.untrained(NetworkConfig(width=8, head=head), encoder, 0, vectors, 0)


def encode(network, clicks, offsets):
    return network.encode(network.vectors, clicks, np.zeros((len(clicks), 0), np.float32), offsets)


def reloaded(network, folder):
    network.save(folder / "network.npz")
    return Network.load(folder / "network.npz", network.config, network.encoder, 0)


@pytest.mark.parametrize(
    ("encoder", "head"),
    [
        *((find("encoder", name)(), "cosine") for name in BUILT_IN),
        (find("encoder", "transformer")(positions="sinusoidal", decoder=True), "dot"),
        (Incoming(), "cosine"),
        (Unusual(), "dot"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_ragged_sessions_encode_as_each_does_alone_in_keras(encoder, head, tmp_path):
    rng, network = np.random.default_rng(0), untrained(encoder, head)
    offsets = offsets_of(np.append(rng.integers(6, size=150), [32, 17]))
    clicks = rng.integers(ITEMS, size=offsets[-1], dtype=np.int32)
    encode(network, clicks, offsets)  # new weights must reach the graph that this traces
    moved = [each + 0.1 * rng.standard_normal(each.shape, np.float32) for each in network.weights().arrays()]
    network.assign(Weights.of(moved))
    drafted = encode(network, clicks, offsets)
    network.compile()
    loaded = reloaded(network, tmp_path)
    queries, boosts = encode(loaded, clicks, offsets)
    assert bool(loaded.lite) != isinstance(encoder, Unusual)
    assert drafted.queries == pytest.approx(queries, abs=1e-4)
    for session, (start, end) in list(enumerate(pairwise(offsets)))[1::15]:
        if start == end:
            assert not queries[session].any()
            continue
        rows = clicks[None, start:end]
        query, boost = network.tower.last(tf.constant(rows), tf.constant(network.vectors[rows]))
        assert queries[session] == pytest.approx(query.numpy()[0], abs=1e-4)
        assert boosts[start:end] == pytest.approx(boost.numpy()[0], abs=1e-4)


def test_new_weights_retire_the_program():
    network = untrained(Plain())
    network.compile()
    assert network.lite
    network.assign(Weights.of([2 * each for each in network.weights().arrays()]))
    assert network.lite is None


@pytest.mark.parametrize("wrong_length", [2, 19])
def test_a_program_that_is_wrong_at_one_length_is_not_served(wrong_length, monkeypatch, caplog):
    class Faulty(Lite):
        def __call__(self, rows, items):
            return super().__call__(rows, items) + (rows.shape[1] == wrong_length)

    monkeypatch.setattr(programs, "Lite", Faulty)
    network = untrained(Plain())
    with caplog.at_level(logging.WARNING, "recokit"):
        network.compile()
    assert network.lite is None
    assert "on TensorFlow" in caplog.text


def test_a_plugins_program_of_format_1_is_checked_before_it_is_served(tmp_path):
    network, other = untrained(Plain()), untrained(Plain())
    other.assign(Weights.of([each + 0.5 for each in other.weights().arrays()]))
    network.save(tmp_path / "network.npz")
    (tmp_path / PROGRAM).unlink()
    for source in (network, other):
        source.compile()
        (tmp_path / FORMAT_1_PROGRAM).write_bytes(source.lite.flatbuffer)
        loaded = Network.load(tmp_path / "network.npz", network.config, network.encoder, 0)
        assert bool(loaded.lite) == (source is network)


def test_a_number_that_is_not_finite_is_an_error():
    network = untrained(Plain())
    network.vectors[3] = np.nan
    with pytest.raises(recokit.RecokitError, match="not finite"):
        encode(network, np.array([3], np.int32), np.arange(2))
