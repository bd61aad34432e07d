"""Additive attention, which NARM and STAMP share."""

from recokit.support.backend import keras, tf


class AdditiveAttention(keras.layers.Layer):
    """At each click t, the sum over j <= t of v . sigmoid(W1 query_t + W2 value_j) times value_j."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query, self.key = keras.layers.Dense(size), keras.layers.Dense(size, use_bias=False)
        self.v = keras.layers.Dense(1, use_bias=False)

    def call(self, queries: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        # Not `[:, None]`, with which LiteRT could run only one session at a time.
        pairs = tf.expand_dims(self.query(queries), 2) + tf.expand_dims(self.key(values), 1)  # [sessions, t, j, size]
        return tf.linalg.band_part(tf.squeeze(self.v(tf.sigmoid(pairs)), 3), -1, 0) @ values
