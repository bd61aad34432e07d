"""The transformer's layers. Equation numbers are the SkipGT paper's."""

import numpy as np

from recokit.network.head import by_distance
from recokit.plugins.encoders.transformer_config import TransformerConfig
from recokit.support.arrays import Floats
from recokit.support.backend import keras, tf


def sinusoids(clicks: int, width: int) -> Floats:
    """[clicks, width]: equations 6 and 7."""
    column = np.arange(width)
    angles = np.arange(clicks)[:, None] / 10_000 ** (2 * (column // 2) / width)
    return np.where(column % 2, np.cos(angles), np.sin(angles)).astype(np.float32)


def _quiet_start(config: TransformerConfig) -> keras.Initializer:
    """The deeper the stack, the less each sublayer adds at first, so that the pre-trained vectors get through it."""
    blocks = config.layers * (1 + config.decoder)
    return keras.initializers.VarianceScaling(blocks**-2, "fan_avg", "uniform")


class Attention(keras.layers.Layer):
    """Equations 8 and 9, with later clicks hidden."""

    def __init__(self, config: TransformerConfig, width: int, max_clicks: int) -> None:
        super().__init__()
        self.heads, self.width = config.heads, width
        self.query, self.key, self.value = (keras.layers.Dense(width, use_bias=False) for _ in range(3))
        self.join = keras.layers.Dense(width, use_bias=False, kernel_initializer=_quiet_start(config))
        self.distance = self.add_weight(
            shape=(config.heads, max_clicks), initializer="zeros", trainable=config.positions == "distance"
        )

    def call(self, x: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        sessions, clicks, size = tf.shape(x)[0], tf.shape(x)[1], self.width // self.heads
        query, key, value = (  # each [sessions, heads, clicks, size]
            tf.transpose(tf.reshape(part, [sessions, clicks, self.heads, size]), [0, 2, 1, 3])
            for part in (self.query(x), self.key(memory), self.value(memory))
        )
        logits = tf.matmul(query, key, transpose_b=True) * size**-0.5 + by_distance(10 * self.distance, clicks)
        mixed = tf.transpose(tf.nn.softmax(logits) @ value, [0, 2, 1, 3])
        return self.join(tf.reshape(mixed, [sessions, clicks, self.width]))


class Residual(keras.layers.Layer):
    """Equation 11: LayerNorm(x + sublayer(x))."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = keras.layers.Dropout(dropout)
        self.norm = keras.layers.LayerNormalization()

    def call(self, x: tf.Tensor, change: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.norm(x + self.dropout(change, training=training))


class Block(keras.layers.Layer):
    """Self-attention, then in a decoder attention over the encoder's output, then equation 10."""

    def __init__(self, config: TransformerConfig, width: int, max_clicks: int, attentions: int) -> None:
        super().__init__()
        self.attentions = [Attention(config, width, max_clicks) for _ in range(attentions)]
        self.residuals = [Residual(config.dropout) for _ in range(attentions + 1)]
        self.widen = keras.layers.Dense(config.expansion * width, activation="relu")
        self.narrow = keras.layers.Dense(width, kernel_initializer=_quiet_start(config))

    def call(self, x: tf.Tensor, memory: tf.Tensor | None = None, training: bool = False) -> tf.Tensor:
        for attention, residual, source in zip(self.attentions, self.residuals, (x, memory), strict=False):
            x = residual(x, attention(x, source), training=training)
        return self.residuals[-1](x, self.narrow(self.widen(x)), training=training)


class Stack(keras.layers.Layer):
    def __init__(self, config: TransformerConfig, width: int, max_clicks: int) -> None:
        super().__init__()
        self.positions = sinusoids(max_clicks, width) if config.positions == "sinusoidal" else None
        self.encoder = [Block(config, width, max_clicks, 1) for _ in range(config.layers)]
        self.decoder = [Block(config, width, max_clicks, 2) for _ in range(config.layers * config.decoder)]

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.positions is not None:
            x += tf.constant(self.positions)[: tf.shape(x)[1]]
        memory = x
        for block in self.encoder:
            memory = block(memory, training=training)
        # The decoder is fed the same clicks, which are its targets shifted by one.
        for block in self.decoder:
            x = block(x, memory, training=training)
        return x if self.decoder else memory
