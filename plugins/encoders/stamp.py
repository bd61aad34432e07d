"""STAMP (Liu et al., 2018)."""

from typing import Annotated

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune
from recokit.network.attention import AdditiveAttention
from recokit.support.backend import keras, tf


class STAMPConfig(Config):
    attention: Annotated[int, Tune(16, 128, log=True)] = Field(32, ge=1)
    """Size of the attention layer."""


class STAMP(Encoder):
    """The product of a general interest, by attention over the clicks, and the interest in the last click."""

    config: STAMPConfig

    def build(self, width: int, max_clicks: int) -> keras.Layer:
        return Layers(self.config, width)


class Layers(keras.layers.Layer):
    def __init__(self, config: STAMPConfig, width: int) -> None:
        super().__init__()
        self.attention = AdditiveAttention(config.attention)
        self.general, self.current = (keras.layers.Dense(width, activation="tanh") for _ in range(2))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        mean = tf.cumsum(x, axis=1) / tf.cumsum(tf.ones_like(x[..., :1]), axis=1)  # of the clicks so far
        return self.general(self.attention(tf.concat([x, mean], axis=-1), x)) * self.current(x)
