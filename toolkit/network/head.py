"""Scoring heads: from an encoder's states to a query for the retriever. Every encoder shares them."""

from recokit.support.backend import keras, tf

HIDDEN = -1e9  # a logit that no softmax can see
KEY_WIDTH = 32


def by_distance(table: tf.Tensor, clicks: tf.Tensor) -> tf.Tensor:
    """[..., clicks, clicks]: `table[..., t - j]` where click j is not later than click t, and HIDDEN elsewhere."""
    distance = tf.range(clicks)[:, None] - tf.range(clicks)
    return tf.where(distance >= 0, tf.gather(table, tf.maximum(distance, 0), axis=-1), HIDDEN)


def parts(items: tf.Tensor) -> list[tf.Tensor]:
    """[vectors, biases]. A split, because the gradient of a slice is ten times slower."""
    return list(tf.split(items, [items.shape[-1] - 1, 1], axis=-1))


class DotHead(keras.layers.Layer):
    """The paper's head: an item scores the dot product of its vector and the state."""

    copies = False

    def items(self, rows: tf.Tensor) -> tf.Tensor:
        """[n, width + 1]: the vector, and no bias."""
        return tf.pad(parts(rows)[0], [[0, 0], [0, 1]])

    def call(self, states: tf.Tensor, vectors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.pad(states, [[0, 0], [0, 0], [0, 1]], constant_values=1), tf.zeros_like(states[..., :0])


class CosineHead(keras.layers.Layer):
    """An item scores `scale * cosine + bias` against a weighted mean of the session's items plus an offset.

    An item already clicked scores that plus a learned boost, which is negative where visitors seldom go back.
    """

    copies = True

    def __init__(self, width: int, max_clicks: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.offset = keras.layers.Dense(width, kernel_initializer="zeros")
        self.keys = keras.layers.Dense(4 * KEY_WIDTH)
        self.gate = keras.layers.Dense(1, kernel_initializer="zeros")
        self.distance = self.add_weight(shape=(2, max_clicks), initializer="zeros")

    def items(self, rows: tf.Tensor) -> tf.Tensor:
        """[n, width + 1]: a unit vector, then the bias."""
        vectors, biases = parts(rows)
        return tf.concat([tf.math.l2_normalize(vectors, axis=-1), biases], axis=-1)

    def call(self, states: tf.Tensor, vectors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """(queries [sessions, clicks, width + 1], boosts [sessions, clicks, earlier clicks])"""
        pool_query, pool_key, copy_query, copy_key = tf.split(self.keys(states) * KEY_WIDTH**-0.5, 4, axis=-1)
        # Adam moves a weight by about the learning rate a step, too slowly for a logit unless it is scaled up.
        pool_bias, copy_bias = tf.unstack(by_distance(10 * self.distance, tf.shape(states)[1]), 2)
        pooled = tf.nn.softmax(tf.matmul(pool_query, pool_key, transpose_b=True) + pool_bias) @ vectors
        queries = self.scale * tf.math.l2_normalize(pooled + self.offset(states) * states.shape[-1] ** -0.5, axis=-1)
        boosts = tf.matmul(copy_query, copy_key, transpose_b=True) + copy_bias + self.gate(states)
        return tf.pad(queries, [[0, 0], [0, 0], [0, 1]], constant_values=1), boosts
