"""Trains the network from the start, with early stopping, or goes on from where it is."""

import logging
from time import perf_counter
from typing import Any

import numpy as np

from recokit.checkpoint import Arrays, Checkpoint
from recokit.cluster import is_chief
from recokit.evaluation import held_out_ranks, merit, metrics, sentence, standing
from recokit.network.distribute import strategy
from recokit.network.network import Network
from recokit.network.starting import first_vectors, grown_vectors
from recokit.network.trainer import Trainer
from recokit.pipeline import Pipeline
from recokit.sessions import Sessions

log = logging.getLogger("recokit")

EPOCH_EXAMPLES = 5000  # of the held-out ones, scored after each epoch
LATER_EPOCHS = 4
LATER_PACE = 0.3  # of the peak learning rates
REHEARSAL = 0.7  # old examples for each new one
RECENT = 0.15  # share of the old sessions that they are drawn from: what is recent says the most about tomorrow


def train_network(
    pipeline: Pipeline, sessions: Sessions, held: Sessions, checkpoint: Checkpoint | None
) -> dict[str, Any]:
    """Give the pipeline its network, and report on the training."""
    recipe, config = pipeline.recipe, pipeline.recipe.training
    assert recipe.encoder
    strategy()  # several workers must meet before TensorFlow runs anything
    notes: dict[str, Any] = {"curve": [], "stale": 0}
    groups: Arrays = {}
    if checkpoint and checkpoint.resume:
        notes, groups = checkpoint.read()
        log.info("Resuming after epoch %d", len(notes["curve"]))
    vectors = groups["trainer"][0] if groups else first_vectors(recipe, sessions)
    network = pipeline.network = Network(recipe.network, recipe.encoder, vectors, recipe.seed)
    trainer = Trainer(network, sessions, config, recipe.seed, config.epochs)
    if groups:
        trainer.restore(groups["trainer"])
    probe = held.sample(EPOCH_EXAMPLES, np.random.default_rng(0))

    while (done := len(notes["curve"])) < config.epochs and notes["stale"] < config.patience:
        started, label = perf_counter(), f"Epoch {done + 1}/{config.epochs}"
        point = {
            "epoch": done + 1,
            "loss": trainer.epoch(done, label),
        }
        point["clicks_per_second"] = round(sessions.examples / (perf_counter() - started))
        trainer.publish()
        keep, accuracy = True, ""
        if probe.examples:
            ranks = held_out_ranks(pipeline.searching_exactly(), probe)
            gained = not done or merit(ranks).mean() > merit(groups["best"][0]).mean()
            # A later epoch has had a lower learning rate, so it wins unless the loss is more than noise.
            keep = gained or standing(ranks, groups["best"][0]) == 0
            groups["best"] = [ranks] if gained else groups["best"]
            notes["stale"] = 0 if gained else notes["stale"] + 1
            point, accuracy = point | metrics(ranks), f", validation {sentence(ranks)}"
        if keep:
            groups["kept"] = network.weights()
        notes["curve"].append(point)
        if checkpoint and is_chief():
            checkpoint.write(notes, groups | {"trainer": trainer.state()})
        log.info("%s: loss %.3f%s (%.0f s)", label, point["loss"], accuracy, perf_counter() - started)
    network.assign(groups["kept"])
    pipeline.searching_exactly()
    return {"curve": notes["curve"], "replicas": trainer.strategy.num_replicas_in_sync}


def continue_network(pipeline: Pipeline, sessions: Sessions, label: str) -> None:
    """Train on newer sessions, mixed with a sample of the older ones so that those are not forgotten."""
    recipe, network = pipeline.recipe, pipeline.network
    assert network
    network.grow(grown_vectors(network.vectors, sessions, recipe.seed))
    if sessions.examples:
        older = pipeline.counts.sessions(sessions.item_ids)
        older = older.split(int(RECENT * len(older)) + 1)[1]
        mixed = older.sample(int(REHEARSAL * sessions.examples), np.random.default_rng(recipe.seed)).then(sessions)
        trainer = Trainer(network, mixed, recipe.training, recipe.seed, LATER_EPOCHS, LATER_PACE)
        for epoch in range(LATER_EPOCHS):
            trainer.epoch(epoch, f"Learning the {label} {epoch + 1}/{LATER_EPOCHS}")
        trainer.publish()
