"""Additive attention, which NARM and STAMP share."""

from recokit.support.backend import keras, tf


class AdditiveAttention(keras.layers.Layer):
    """At each click t, the sum over j <= t of v . sigmoid(W1 query_t + W2 value_j) times value_j."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query, self.key = keras.layers.Dense(size), keras.layers.Dense(size, use_bias=False)
        self.v = keras.layers.Dense(1, use_bias=False)

    def call(self, queries: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        pairs = tf.sigmoid(self.query(queries)[:, :, None] + self.key(values)[:, None])  # [sessions, t, j, size]
        return tf.linalg.band_part(self.v(pairs)[..., 0], -1, 0) @ values
