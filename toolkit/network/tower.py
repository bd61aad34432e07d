"""An encoder between the item vectors and a head."""

from collections.abc import Callable

from recokit.contracts import Encoder
from recokit.errors import RecokitError
from recokit.network.context import GAP_COLUMNS
from recokit.network.head import CosineHead, DotHead, parts
from recokit.settings.layers import NetworkConfig
from recokit.support.backend import keras, seeded, tf

CONTEXT_GAIN = 4  # brings a type or a gap to about the size of an item, so that the encoder notices it early


def _repeated(rows: tf.Tensor) -> tf.Tensor:
    earlier = tf.range(tf.shape(rows)[1])[:, None] > tf.range(tf.shape(rows)[1])
    same = tf.expand_dims(rows, 2) == tf.expand_dims(rows, 1)  # with None as an index, LiteRT takes no batch
    return tf.cast(tf.reduce_any(same & earlier, axis=-1, keepdims=True), tf.float32)


def _code(one_hot: tf.Tensor) -> tf.Tensor:
    """The column that is set, counted from 1, or 0."""
    if not one_hot.shape[-1]:
        return tf.zeros(tf.concat([tf.shape(one_hot)[:2], [1]], axis=0), tf.int32)
    return tf.cast(tf.reduce_sum(one_hot * tf.range(1.0, one_hot.shape[-1] + 1), axis=-1, keepdims=True), tf.int32)


# What an encoder can ask for in `Encoder.inputs`; each is [sessions, clicks, 1].
CLICK_INPUTS: dict[str, Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "repeated": lambda rows, items, context: _repeated(rows),  # 1 where the session has clicked the item before
    "rows": lambda rows, items, context: tf.expand_dims(rows, 2),  # int32: equal for clicks on one item; -1 is padding
    "bias": lambda rows, items, context: parts(items)[1],  # the item's learned bias, which grows with its popularity
    "event": lambda rows, items, context: _code(context[..., GAP_COLUMNS:]),  # int32: the type, and 0 for a view
    "gap": lambda rows, items, context: _code(context[..., :GAP_COLUMNS]),  # int32: its range, and 0 if unknown
}


class Tower(keras.layers.Layer):
    """From the clicked items to a query and the copy head's boosts, at every click."""

    def __init__(self, config: NetworkConfig, encoder: Encoder, context: int, seed: int) -> None:
        super().__init__()
        if unknown := set(encoder.inputs) - set(CLICK_INPUTS):
            raise RecokitError(f"the encoder asks for {sorted(unknown)}; the inputs are {', '.join(CLICK_INPUTS)}")
        self.width, self.wanted = config.width, encoder.inputs
        self.columns = config.width + 1 + context  # of `items`: the vector, the bias, and what `click_context` gives
        with seeded(seed):
            self.dropout = keras.layers.Dropout(config.dropout)
            self.encoder = encoder.build(config.width, config.max_clicks)
            cosine = config.head == "cosine"
            self.head = CosineHead(config.width, config.max_clicks, config.scale) if cosine else DotHead()
            self.context = keras.layers.Dense(config.width, use_bias=False) if context else None
            self(tf.zeros([1, 1], tf.int32), tf.ones([1, 1, self.columns]))
        # Keras numbers its layers across the process and TensorFlow orders a sum's terms by name. With such names,
        # rounding, and so the trained model, would depend on what else the process had built.
        for number, layer in enumerate(self._flatten_layers()):
            layer.name = f"layer_{number}"

    def build(self, *shapes: object) -> None:
        """The sublayers build themselves in the constructor's call."""

    def call(self, rows: tf.Tensor, items: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        items, context = tf.split(items, [self.width + 1, -1], axis=-1) if self.context else (items, items[..., :0])
        vectors = self.dropout(parts(items)[0], training=training)  # [sessions, clicks, width]
        extras = {name: CLICK_INPUTS[name](rows, items, context) for name in self.wanted}
        inputs = vectors * self.width**0.5
        if self.context:
            inputs += CONTEXT_GAIN * self.context(context)
        states = self.encoder(inputs, training=training, **extras)
        if states.shape.rank != 3 or states.shape[-1] != self.width:
            raise RecokitError(f"the encoder must return [sessions, clicks, {self.width}], not {states.shape}")
        return self.head(states, vectors)  # type: ignore[no-any-return]

    def last(self, rows: tf.Tensor, items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """(query, boosts) at each session's last click. `rows` is padded with -1."""
        queries, boosts = self(rows, items)
        last = tf.reduce_sum(tf.cast(rows[:, 1:] >= 0, tf.int32), axis=1)
        return tf.gather(queries, last, batch_dims=1), tf.gather(boosts, last, batch_dims=1)
