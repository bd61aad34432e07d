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
from recokit.support.progress import track
from recokit.training.network.batches import Batches
from recokit.training.network.distribute import strategy
from recokit.training.network.loss import next_click_loss

WARM_UP_STEPS = 30
FEWEST_STEPS = 150  # an epoch; a small log takes smaller batches
SMALLEST_BATCH = 64
DAMPING = 0.004  # keeps a row that was only a distant negative from taking a full Adagrad step


class Trainer:
    """Trains a copy of a network's weights for `epochs`, and hands them back on `publish`.

    `examples`, the size of the whole log, sets the batch size.
    """

    def __init__(
        self, network: Network, examples: int, config: TrainingConfig, seed: int, epochs: int, pace: float = 1.0
    ) -> None:
        self.network, self.config, self.seed, self.epochs, self.pace = network, config, seed, epochs, pace
        self.strategy = strategy()
        self.size = max(
            min(config.batch_size, max(SMALLEST_BATCH, examples // FEWEST_STEPS)), network.config.max_clicks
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
        total, steps, vectors = 0.0, len(batches), self.tower.head.items(self.table).numpy()
        warm_up = min(WARM_UP_STEPS, self.epochs * steps / 10)
        for done, step in enumerate(track(batches.epoch(vectors, rng), label, steps), start=number * steps):
            rate = min(1, (done + 1) / warm_up) * (1 + cos(pi * done / (self.epochs * steps))) / 2
            total += float(self._step(*step, np.float32(self.pace * rate)))
            if not isfinite(total):
                raise RecokitError("training diverged: lower training.learning_rate or training.item_learning_rate")
        return total / steps

    def publish(self) -> None:
        vectors = self.tower.head.items(self.table).numpy()
        self.network.assign(Weights(vectors, self.inertia.numpy(), self.tower.get_weights()))

    def state(self) -> list[Floats]:
        return [variable.numpy() for variable in self._variables()]

    def restore(self, state: list[Floats]) -> None:
        for variable, value in zip(self._variables(), state, strict=True):
            variable.assign(value)

    def _variables(self) -> list[Any]:
        return [self.table, self.inertia, *self.tower.variables, *self.adam.variables]

    def _distributed_step(
        self, rows: tf.Tensor, corrections: tf.Tensor, block: tf.Tensor, context: tf.Tensor, rate: tf.Tensor
    ) -> Any:
        self.adam.learning_rate.assign(self.config.learning_rate * rate)
        shares = self.strategy.run(self._replica_step, (rows, corrections, block, context))
        loss, gradient = (self.strategy.reduce("SUM", share, axis=None) for share in shares)
        if self.config.objective != "full":
            gradient *= self.size  # of the summed loss, so that the sums carry over to a later fit with any batch size
            # Adagrad with one sum for each row: it reads and writes the gathered rows only.
            inertia = tf.gather(self.inertia, rows) + tf.reduce_mean(gradient[:, :-1] ** 2, axis=1, keepdims=True)
            change = gradient * (self.config.item_learning_rate * rate * tf.math.rsqrt(inertia + DAMPING))
            self.inertia.scatter_update(tf.IndexedSlices(inertia, rows))
            self.table.scatter_sub(tf.IndexedSlices(change, rows))
        return loss

    def _replica_step(
        self, rows: tf.Tensor, corrections: tf.Tensor, block: tf.Tensor, context: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        replica = tf.distribute.get_replica_context()
        share = slice(tf.cast(replica.replica_id_in_sync_group, tf.int32), None, replica.num_replicas_in_sync)
        gathered = tf.gather(self.table, rows)  # [gathered, width + 1]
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
