"""From a log and an item table, as a user gives them, to all that a trained model keeps."""

import logging
from collections.abc import Iterable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl

from recokit.data.ids import label
from recokit.data.logs import read_sessions
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.ranking.item_table import read_items
from recokit.settings.recipe import Recipe
from recokit.storage.model_files import Trained
from recokit.training.checkpoint import Checkpoint
from recokit.training.fitting import Fitted, fit
from recokit.training.warm_start import fingerprints, warm_start

log = logging.getLogger("recokit")


def from_the_start(
    recipe: Recipe, source: Any, items: Any, goals: Iterable[str], checkpoints: str | Path | None, resume: bool
) -> Trained:
    whole, started = read_sessions(source), perf_counter()
    sessions, table = _trainable(whole), _attributes(items, set(whole.item_ids))
    if resume and checkpoints is None:
        raise RecokitError("resume needs the folder of the run to go on with: add checkpoints=FOLDER")
    checkpoint = None if checkpoints is None else Checkpoint.at(Path(checkpoints), recipe, sessions, resume)
    pipeline, history, report = fit(recipe, sessions, table, list(dict.fromkeys(map(label, goals))), checkpoint)
    report["seconds"] = round(perf_counter() - started, 1)
    return Trained(pipeline, history, report, whole.reading, whole.until, fingerprints(whole), len(sessions.items))


def going_on(old: Trained, source: Any, items: Any, force: bool) -> Trained:
    sessions, started = read_sessions(source, reading=old.reading), perf_counter()
    marks, table = fingerprints(sessions), _attributes(items, {*sessions.item_ids, *old.pipeline.catalogue.ids})
    unseen = np.flatnonzero(~np.isin(marks, old.seen))
    if not len(unseen):
        raise RecokitError("the model has already learned every session of this log: give it newer ones")
    start = Fitted(old.pipeline, old.history, old.report)
    pipeline, history, report = warm_start(start, old.first_clicks, _trainable(sessions.take(unseen)), table, force)
    report["seconds"] = round(perf_counter() - started, 1)
    until, seen = max(filter(None, (old.until, sessions.until)), default=None), np.append(old.seen, marks[unseen])
    return Trained(pipeline, history, report, sessions.reading, until, seen, old.first_clicks)


def _trainable(sessions: Sessions) -> Sessions:
    if not sessions.examples:
        raise RecokitError("there is nothing to learn: no session has a second click; check the session column")
    limit = sessions.click_limit
    if (long := int((sessions.lengths > limit).sum())) == 0:
        return sessions
    log.info("%s very long sessions are cut to their latest %d clicks", f"{long:,}", limit)
    return sessions.take(np.arange(len(sessions)), limit)


def _attributes(items: Any, clicked: set[str]) -> pl.DataFrame | None:
    if items is None:
        return None
    table = read_items(items)
    table.check(clicked)
    if table.attributes is None:
        raise RecokitError("the item table describes no items: add a column such as category, brand, price or title")
    return table.attributes
