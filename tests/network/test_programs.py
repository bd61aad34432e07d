"""As a graph and compiled, the encoder gives what its Keras layers give."""

from itertools import pairwise

import numpy as np
import pytest

import recokit
from recokit.network.network import Network
from recokit.plugins.encoders.gru import GRU
from recokit.plugins.encoders.transformer import Transformer
from recokit.settings.layers import NetworkConfig
from recokit.support.arrays import offsets_of
from recokit.support.backend import keras, tf


class Unusual(recokit.Encoder):
    """Uses an operation that TensorFlow Lite lacks."""

    def build(self, width, max_clicks):
        return keras.Sequential([keras.layers.Dense(width), keras.layers.Activation(tf.math.special.bessel_j0)])


@pytest.mark.parametrize(
    ("encoder", "head", "compiles"),
    [(Transformer(), "cosine", True), (Transformer(), "dot", True), (GRU(), "cosine", True), (Unusual(), "dot", False)],
)
def test_ragged_sessions_encode_as_each_does_alone_in_keras(encoder, head, compiles, tmp_path):
    rng, config = np.random.default_rng(0), NetworkConfig(width=8, head=head)
    network = Network(config, encoder, rng.standard_normal((50, 9), np.float32), 0)
    offsets = offsets_of(np.append(rng.integers(6, size=150), [32, 17]))
    clicks = rng.integers(50, size=offsets[-1], dtype=np.int32)
    network.encode(clicks, offsets)
    network.compile()  # new weights must reach the graph that was traced, and replace what this compiled
    network.assign([each + 0.1 * rng.standard_normal(each.shape, np.float32) for each in network.weights()])
    drafted = network.encode(clicks, offsets)
    network.compile()
    network.save(tmp_path / "network.npz")
    loaded = Network.load(tmp_path / "network.npz", config, encoder)
    queries, boosts = loaded.encode(clicks, offsets)
    assert bool(loaded.lite) == compiles
    assert drafted[0] == pytest.approx(queries, abs=1e-4)
    for session, (start, end) in list(enumerate(pairwise(offsets)))[1::5]:
        if start == end:
            assert not queries[session].any()
            continue
        rows = clicks[None, start:end]
        query, boost = network.tower.last(tf.constant(rows), tf.constant(network.vectors[rows]))
        assert queries[session] == pytest.approx(query.numpy()[0], abs=1e-4)
        assert boosts[start:end] == pytest.approx(boost.numpy()[0], abs=1e-4)
