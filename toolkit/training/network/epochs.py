"""Trains the network from the start, with early stopping."""

import logging
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np

from recokit.data.batch import Batch
from recokit.evaluation.metrics import merit, metrics, sentence, standing
from recokit.network.context import context_columns
from recokit.network.network import Network, Weights
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import Floats, Ints
from recokit.support.cluster import is_chief
from recokit.training.assembly import searching_exactly
from recokit.training.checkpoint import Checkpoint
from recokit.training.network.distribute import strategy
from recokit.training.network.starting import first_vectors
from recokit.training.network.trainer import Trainer
from recokit.training.validation import held_out_ranks

log = logging.getLogger("recokit")

EPOCH_EXAMPLES = 5000  # of the held-out ones, scored after each epoch


@dataclass
class Progress:
    """The finished epochs: all that a checkpoint holds."""

    curve: list[dict[str, float]] = field(default_factory=list)
    stale: int = 0  # epochs since the best one
    best: list[Ints] = field(default_factory=list)  # that epoch's ranks, once there is one
    kept: list[Floats] = field(default_factory=list)  # the weights to end with
    trainer: list[Floats] = field(default_factory=list)

    def judge(self, ranks: Ints) -> bool:
        """Note an epoch's ranks on validation, and say whether its weights should be kept."""
        if not self.best or merit(ranks).mean() > merit(self.best[0]).mean():
            self.best, self.stale = [ranks], 0
            return True
        self.stale += 1
        # A later epoch has had a lower learning rate, so it wins unless the loss is more than noise.
        return standing(ranks, self.best[0]) == 0

    def write(self, checkpoint: Checkpoint) -> None:
        arrays: dict[str, list[Any]] = {"best": self.best, "kept": self.kept, "trainer": self.trainer}
        checkpoint.write({"curve": self.curve, "stale": self.stale}, arrays)


def train_network(
    pipeline: Pipeline, sessions: Batch, held: Batch, checkpoint: Checkpoint | None
) -> tuple[Network, dict[str, Any]]:
    """(the network for a pipeline that has none yet, a report on its training)"""
    recipe, config = pipeline.recipe, pipeline.recipe.training
    assert recipe.encoder
    strategy()  # several workers must meet before TensorFlow runs anything
    progress = Progress(**checkpoint.read()) if checkpoint and checkpoint.resume else Progress()
    vectors = progress.trainer[0] if progress.trainer else first_vectors(recipe, sessions)
    context = context_columns(sessions) if recipe.network.events else 0
    network = Network.untrained(recipe.network, recipe.encoder, context, vectors, recipe.seed)
    trainer = Trainer(network, sessions, config, recipe.seed, config.epochs)
    if progress.trainer:
        log.info("Resuming after epoch %d", len(progress.curve))
        trainer.restore(progress.trainer)
    probe = held.sample(EPOCH_EXAMPLES, np.random.default_rng(0))

    while (done := len(progress.curve)) < config.epochs and progress.stale < config.patience:
        started, label = perf_counter(), f"Epoch {done + 1}/{config.epochs}"
        point = {"epoch": done + 1, "loss": trainer.epoch(sessions, done, label)}
        point["clicks_per_second"] = round(sessions.examples / (perf_counter() - started))
        trainer.publish()
        keep, accuracy = True, ""
        if probe.examples:
            ranks = held_out_ranks(searching_exactly(pipeline, network), probe)
            keep, point, accuracy = progress.judge(ranks), point | metrics(ranks), f", validation {sentence(ranks)}"
        progress.curve.append(point)
        if keep:
            progress.kept = network.weights().arrays()
        if checkpoint and is_chief():
            replace(progress, trainer=trainer.state()).write(checkpoint)
        log.info("%s: loss %.3f%s (%.0f s)", label, point["loss"], accuracy, perf_counter() - started)
    network.assign(Weights.of(progress.kept))
    return network, {"curve": progress.curve, "replicas": trainer.strategy.num_replicas_in_sync}
