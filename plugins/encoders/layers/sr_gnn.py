"""SR-GNN's layers. In shapes, `t` is a prefix's last click, `j` a click in it, and `e` the edge into click e."""

from recokit.support.backend import keras, tf


def _same(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """[sessions, clicks of one, clicks of the other]. LiteRT cannot index with None where two sizes are unknown."""
    return tf.expand_dims(one, 2) == tf.expand_dims(other, 1)


def neighbours(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """(incoming, outgoing), each [sessions, t, j, e]: the edge's share of those that enter, or leave, j's item.

    `rows` is [sessions, clicks]. A transition that is repeated is one edge.
    """
    place = tf.range(tf.shape(rows)[1])
    starts = tf.pad(rows, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]  # no item leads to the first click
    same_edge = _same(starts, starts) & _same(rows, rows)
    new = ~tf.reduce_any(same_edge & (place[:, None] > place), axis=-1) & (place > 0)  # [sessions, e]
    present = tf.cast(tf.expand_dims(new, 1) & (place[:, None] >= place), tf.float32)  # [sessions, t, e]

    def shares(ends: tf.Tensor) -> tf.Tensor:
        edges = tf.expand_dims(present, 2) * tf.expand_dims(tf.cast(_same(rows, ends), tf.float32), 1)
        return edges / tf.maximum(tf.reduce_sum(edges, axis=-1, keepdims=True), 1.0)

    return shares(rows), shares(starts)


class GatedStep(keras.layers.Layer):
    """A GRU cell whose state is an item's vector, and whose input is the means of its two kinds of neighbour."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # The cell's input weights are folded into the messages', so they are applied once a click, not once a prefix.
        self.incoming, self.outgoing, self.own = (keras.layers.Dense(3 * width) for _ in range(3))
        self.width = width

    def call(self, x: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """[sessions, t, j, width]"""
        sessions, clicks = tf.shape(x)[0], tf.shape(x)[1]
        before = tf.pad(x, [[0, 0], [1, 0], [0, 0]])[:, :-1]
        shares = tf.reshape(tf.concat(neighbours(rows), axis=-1), [sessions, clicks * clicks, 2 * clicks])
        heard = shares @ tf.concat([self.incoming(before), self.outgoing(x)], axis=1)
        reset, keep, news = tf.split(tf.reshape(heard, [sessions, clicks, clicks, 3 * self.width]), 3, axis=-1)
        own_reset, own_keep, own_news = tf.split(tf.expand_dims(self.own(x), 1), 3, axis=-1)
        proposed = tf.tanh(news + tf.sigmoid(reset + own_reset) * own_news)
        return proposed + tf.sigmoid(keep + own_keep) * (tf.expand_dims(x, 1) - proposed)


class Layers(keras.layers.Layer):
    def __init__(self, width: int, attention: int) -> None:
        super().__init__()
        self.step = GatedStep(width)
        self.query, self.key = keras.layers.Dense(attention), keras.layers.Dense(attention, use_bias=False)
        self.weight = keras.layers.Dense(1, use_bias=False)
        self.hybrid = keras.layers.Dense(width)

    def call(self, x: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        nodes, place = self.step(x, tf.squeeze(rows, 2)), tf.range(tf.shape(x)[1])
        ago = tf.expand_dims(place[:, None] - place, 2)  # [t, j, 1]
        is_last, in_prefix = tf.cast(ago == 0, tf.float32), tf.cast(ago >= 0, tf.float32)
        last = tf.reduce_sum(nodes * is_last, axis=2)  # [sessions, t, width]
        weights = self.weight(tf.sigmoid(tf.expand_dims(self.query(last), 2) + self.key(nodes))) * in_prefix
        return self.hybrid(tf.concat([last, tf.reduce_sum(weights * nodes, axis=2)], axis=-1))
