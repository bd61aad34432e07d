"""Gradient steps. Every replica sees the same step and takes a share of its sessions."""

from math import cos, isfinite, pi
from typing import Any

import numpy as np

from recokit.data.batch import Batch
from recokit.errors import RecokitError
from recokit.network.network import Network, Weights
from recokit.network.tower import Tower
from recokit.settings.layers import TrainingConfig
from recokit.support.arrays import Floats
from recokit.support.backend import keras, tf
from recokit.support.parallel import one_ahead
from recokit.support.progress import track
from recokit.training.network.batches import Batches
from recokit.training.network.distribute import strategy
from recokit.training.network.loss import next_click_loss
from recokit.training.network.traits import NO_TRAIT, traits_of

WARM_UP_STEPS = 30
FEWEST_STEPS = 150  # an epoch; a small log takes smaller batches
SMALLEST_BATCH = 64
DAMPING = 0.004  # keeps a row that was only a distant negative from taking a full Adagrad step


class Trainer:
    """Trains a copy of a network's weights for `epochs`, and hands them back on `publish`.

    `whole` is the whole log, which sets the batch size and gives the items' attributes.
    """

    def __init__(
        self, network: Network, whole: Batch, config: TrainingConfig, seed: int, epochs: int, pace: float = 1.0
    ) -> None:
        self.network, self.config, self.seed, self.epochs, self.pace = network, config, seed, epochs, pace
        self.strategy = strategy()
        self.size = max(
            min(config.batch_size, max(SMALLEST_BATCH, whole.examples // FEWEST_STEPS)), network.config.max_clicks
        )
        self.task = None
        if config.objective == "in-batch":
            from recokit.network.tfrs import retrieval_task

            self.task = retrieval_task()
        with self.strategy.scope():
            self.tower = Tower(network.config, network.encoder, network.context, seed)
            self.tower.set_weights(network.tower.get_weights())
            self.table = tf.Variable(network.vectors)
            self.inertia = tf.Variable(network.inertia)
            self.traits = tf.constant(traits := traits_of(whole.catalogue))
            self.shared = tf.Variable(tf.zeros([traits.max(initial=NO_TRAIT) + 1, self.table.shape[1]]))
            self.shared_inertia = tf.Variable(tf.zeros([self.shared.shape[0], 1]))
            self.dense = [*self.tower.trainable_variables, *[self.table] * (config.objective == "full")]
            self.adam = keras.optimizers.Adam(config.learning_rate)
            self.adam.build(self.dense)
        rows, block = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.int32)
        signature = [
            rows,
            tf.TensorSpec([None]),
            block,
            tf.TensorSpec([None, None, network.context]),
            tf.TensorSpec([]),
        ]
        self._step = tf.function(self._distributed_step, input_signature=signature, autograph=False)

    def epoch(self, sessions: Batch, number: int, label: str) -> float:
        """Run epoch `number`, counted from 0, and return its mean loss."""
        replicas, rng = self.strategy.num_replicas_in_sync, np.random.default_rng([self.seed, number])
        batches = Batches(
            sessions, self.config, self.size, self.network.config.max_clicks, self.network.context, replicas
        )
        total, steps, vectors = 0.0, len(batches), self._vectors()
        warm_up = min(WARM_UP_STEPS, self.epochs * steps / 10)
        for done, step in enumerate(track(one_ahead(batches.epoch(vectors, rng)), label, steps), start=number * steps):
            rate = min(1, (done + 1) / warm_up) * (1 + cos(pi * done / (self.epochs * steps))) / 2
            total += float(self._step(*step, np.float32(self.pace * rate)))
            if not isfinite(total):
                raise RecokitError("training diverged: lower training.learning_rate or training.item_learning_rate")
        return total / steps

    def publish(self) -> None:
        self.network.assign(Weights(self._vectors(), self.inertia.numpy(), self.tower.get_weights()))

    def state(self) -> list[Floats]:
        return [variable.numpy() for variable in self._variables()]

    def restore(self, state: list[Floats]) -> None:
        for variable, value in zip(self._variables(), state, strict=True):
            variable.assign(value)

    def _variables(self) -> list[Any]:
        return [self.table, self.inertia, self.shared, self.shared_inertia, *self.tower.variables, *self.adam.variables]

    def _vectors(self) -> Floats:
        return self.tower.head.items(self._with_traits(self.table, self.traits)).numpy()  # type: ignore[no-any-return]

    def _with_traits(self, own: tf.Tensor, traits: tf.Tensor) -> tf.Tensor:
        return sum((tf.gather(self.shared, column) for column in tf.unstack(traits, axis=1)), own)

    def _distributed_step(
        self, rows: tf.Tensor, corrections: tf.Tensor, block: tf.Tensor, context: tf.Tensor, rate: tf.Tensor
    ) -> Any:
        self.adam.learning_rate.assign(self.config.learning_rate * rate)
        shares = self.strategy.run(self._replica_step, (rows, corrections, block, context))
        loss, gradient = (self.strategy.reduce("SUM", share, axis=None) for share in shares)
        gradient *= self.size  # of the summed loss, so that the sums carry over to a later fit with any batch size
        rate *= self.config.item_learning_rate
        if self.config.objective != "full":
            _adagrad(self.table, self.inertia, rows, gradient, rate)
        for column in tf.unstack(tf.gather(self.traits, rows), axis=1):
            traits, places = tf.unique(column)
            summed = tf.math.unsorted_segment_sum(gradient, places, tf.size(traits))
            summed = tf.where(traits[:, None] == NO_TRAIT, 0.0, summed)
            _adagrad(self.shared, self.shared_inertia, traits, summed, rate)
        return loss

    def _replica_step(
        self, rows: tf.Tensor, corrections: tf.Tensor, block: tf.Tensor, context: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        replica = tf.distribute.get_replica_context()
        share = slice(tf.cast(replica.replica_id_in_sync_group, tf.int32), None, replica.num_replicas_in_sync)
        gathered = self._with_traits(tf.gather(self.table, rows), tf.gather(self.traits, rows))  # [rows, width + 1]
        with tf.GradientTape() as tape:
            tape.watch(gathered)
            items = self.tower.head.items(gathered)
            loss = next_click_loss(self.tower, self.task, items, corrections, block[share], context[share]) / self.size
        weights = [weight.value for weight in self.tower.trainable_variables]
        gradients = tape.gradient(loss, [*weights, gathered], unconnected_gradients="zero")
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        # The full objective gathers every row in order, so that last gradient is the whole table's.
        if self.dense:
            self.adam.apply(gradients[: len(self.dense)], self.dense)
        return loss, gradients[-1]


def _adagrad(table: tf.Variable, inertia: tf.Variable, rows: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor) -> None:
    """With one sum for each row. It reads and writes these rows only."""
    sums = tf.gather(inertia, rows) + tf.reduce_mean(gradient[:, :-1] ** 2, axis=1, keepdims=True)
    inertia.scatter_update(tf.IndexedSlices(sums, rows))
    table.scatter_sub(tf.IndexedSlices(gradient * (rate * tf.math.rsqrt(sums + DAMPING)), rows))
