"""The first stage as a SavedModel that TensorFlow alone can load and run."""

from pathlib import Path
from typing import Any

from recokit.errors import RecokitError
from recokit.network.head import HIDDEN
from recokit.network.tfrs import tfrs
from recokit.ranking.pipeline import Pipeline
from recokit.support.backend import tf
from recokit.support.files import replacing


class Exported(tf.Module):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        assert pipeline.network
        network, ids = pipeline.network.network, pipeline.catalogue.ids[: pipeline.catalogue.trained]
        self._context = network.context
        self._last, self._max_clicks = network.tower.last, network.config.max_clicks
        self._copies, self._items = network.tower.head.copies, len(ids)
        self.weights = [variable.value for variable in network.tower.variables]
        self.ids, self.vectors = tf.Variable(ids, trainable=False), tf.Variable(network.vectors, trainable=False)
        self.popular = tf.Variable(tf.argsort(-pipeline.catalogue.popularity, stable=True), trainable=False)
        self.rows = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(ids, tf.range(len(ids))), -1)
        # TFRS's ScaNN layer would need ScaNN's own operations wherever the model is loaded.
        self.index = tfrs.layers.factorized_top_k.BruteForce().index(tf.constant(network.vectors))
        self.index(network.vectors[:1], k=1)  # Keras warns about saving a layer that was never called

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.string), tf.TensorSpec([], tf.int32)], autograph=False)
    def recommend(self, sessions: tf.Tensor, k: tf.Tensor) -> dict[str, tf.Tensor]:
        """`sessions` is [sessions, clicks], padded with "". The scores are logits."""
        latest = tf.ragged.boolean_mask(sessions, sessions != "")[:, -self._max_clicks :]
        rows = tf.ragged.map_flat_values(self.rows.lookup, latest)
        known = tf.ragged.boolean_mask(rows, rows >= 0)
        lengths = tf.cast(known.row_lengths(), tf.int32)
        own = known.to_tensor(-1, shape=[tf.shape(sessions)[0], tf.maximum(tf.reduce_max(lengths), 1)])
        own = tf.ensure_shape(own, [None, None])
        items = tf.gather(self.vectors, tf.maximum(own, 0))
        queries, boosts = self._last(own, tf.pad(items, [[0, 0], [0, 0], [0, self._context]]))  # as bare ids
        k = tf.minimum(k, self._items)
        scores, found = self.index.call(queries, k=tf.minimum(k + self._max_clicks, self._items))
        if self._copies:
            scores, found = _with_repeats(scores, found, own, tf.linalg.matvec(items, queries), boosts)
        scores, places = tf.math.top_k(scores, k)
        warm = lengths[:, None] > 0
        best = tf.where(warm, tf.gather(found, places, batch_dims=1), self.popular[:k])
        return {"item_ids": tf.gather(self.ids, best), "scores": tf.where(warm, scores, 0)}


def _with_repeats(scores: Any, found: Any, own: Any, logits: Any, boosts: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The session's own items join the candidates once each, with the copy head's boost."""
    same = own[:, :, None] == own[:, None]  # [sessions, clicks, clicks]
    first = (tf.argmax(same, axis=-1, output_type=tf.int32) == tf.range(tf.shape(own)[1])) & (own >= 0)
    boosted = logits + tf.reduce_logsumexp(tf.where(same, boosts[:, None], HIDDEN), axis=-1)
    scores = tf.where(tf.reduce_any(found[:, :, None] == own[:, None], axis=-1), HIDDEN, scores)
    return tf.concat([scores, tf.where(first, boosted, HIDDEN)], axis=1), tf.concat([found, own], axis=1)


def export(pipeline: Pipeline, folder: Path) -> None:
    if not pipeline.network:
        raise RecokitError("a baseline has no network to export: train a model with an encoder")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise RecokitError(f"{folder} exists: export to a new folder")
    module = Exported(pipeline)
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as draft:
        tf.saved_model.save(module, draft, signatures=module.recommend)
