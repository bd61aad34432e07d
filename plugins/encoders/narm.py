"""NARM (Li et al., 2017)."""

from typing import Annotated

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune
from recokit.network.attention import AdditiveAttention
from recokit.support.backend import keras, tf


class NARMConfig(Config):
    attention: Annotated[int, Tune(16, 128, log=True)] = Field(32, ge=1)
    """Size of the attention layer."""
    dropout: Annotated[float, Tune(0, 0.5)] = Field(0.3, ge=0, lt=1)
    """Share of the session's representation dropped in training."""


class NARM(Encoder):
    """A GRU's last state beside an attention-weighted sum of all its states."""

    config: NARMConfig

    def build(self, width: int, max_clicks: int) -> keras.Layer:
        return Layers(self.config, width)


class Layers(keras.layers.Layer):
    def __init__(self, config: NARMConfig, width: int) -> None:
        super().__init__()
        self.gru = keras.layers.GRU(width, return_sequences=True)
        self.attention = AdditiveAttention(config.attention)
        self.dropout = keras.layers.Dropout(config.dropout)
        self.bilinear = keras.layers.Dense(width, use_bias=False)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        states = self.gru(x)
        both = tf.concat([states, self.attention(states, states)], axis=-1)  # [sessions, clicks, 2 * width]
        return self.bilinear(self.dropout(both, training=training))
