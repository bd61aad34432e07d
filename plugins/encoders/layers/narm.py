"""NARM's layers."""

from recokit.network.attention import AdditiveAttention
from recokit.support.backend import keras, tf


class Layers(keras.layers.Layer):
    def __init__(self, width: int, attention: int, dropout: float) -> None:
        super().__init__()
        self.gru = keras.layers.GRU(width, return_sequences=True)
        self.attention = AdditiveAttention(attention)
        self.dropout = keras.layers.Dropout(dropout)
        self.bilinear = keras.layers.Dense(width, use_bias=False)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        states = self.gru(x)
        both = tf.concat([states, self.attention(states, states)], axis=-1)  # [sessions, clicks, 2 * width]
        return self.bilinear(self.dropout(both, training=training))
