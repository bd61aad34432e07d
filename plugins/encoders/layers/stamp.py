"""STAMP's layers."""

from recokit.network.attention import AdditiveAttention
from recokit.support.backend import keras, tf


class Layers(keras.layers.Layer):
    def __init__(self, width: int, attention: int) -> None:
        super().__init__()
        self.attention = AdditiveAttention(attention)
        self.general, self.current = (keras.layers.Dense(width, activation="tanh") for _ in range(2))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        mean = tf.cumsum(x, axis=1) / tf.cumsum(tf.ones_like(x[..., :1]), axis=1)  # of the clicks so far
        return self.general(self.attention(tf.concat([x, mean], axis=-1), x)) * self.current(x)
