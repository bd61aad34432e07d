"""Searches the options that configs mark with `Tune`, on the newest training sessions."""

import hashlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
import tomli_w
from sqlalchemy import URL

from recokit.contracts import SLOTS
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.metrics import merit, sentence
from recokit.evaluation.scoring import score
from recokit.ranking.item_table import ItemTable
from recokit.recommender import Recommender
from recokit.settings.layers import SECTIONS, Settings, merge
from recokit.settings.recipe import Recipe
from recokit.support.config import Tune
from recokit.support.files import replacing
from recokit.training.validation import hold_out

log = logging.getLogger("recokit")

HEADER = "# Written by `recokit tune`, for `recokit train --config`.\n"


def tune(
    settings: Settings,
    sessions: Sessions,
    config: Path,
    minutes: float,
    trials: int | None = None,
    items: ItemTable | None = None,
) -> Settings:
    """Write the best settings to `config` after each trial. Options that `settings` names are not searched.

    The trials are kept in a SQLite file beside it, and the same call goes on from them.
    """
    recipe = Recipe.parse(settings)
    if config.exists() and not config.read_bytes().startswith(HEADER.strip().encode()):
        raise RecokitError(f"{config} exists and was not written by `recokit tune`: choose another file")
    train, validation = hold_out(sessions, recipe.training.validation)
    if not validation.examples:
        raise RecokitError("the log is too small to hold out sessions to tune on")
    space = {path: each for path, each in _space(recipe) if path[1] not in settings.get(path[0], {})}
    config.parent.mkdir(parents=True, exist_ok=True)
    tables = [
        each.write_csv() for each in (items.attributes if items else None, sessions.attributes) if each is not None
    ]
    study = _study(config.with_name(f"{config.name}.db"), [recipe.settings(), list(space), *tables], sessions)
    # The first trial is the starting point, so that the result is never worse than that.
    if not _finished(study):
        study.enqueue_trial({}, user_attrs={"untuned": True})

    def objective(trial: optuna.Trial) -> float:
        searched = {} if trial.user_attrs.get("untuned") else space
        tried = merge(settings, *({path[0]: {path[1]: _draw(trial, path, *each)}} for path, each in searched.items()))
        try:
            model = Recommender(**tried).fit(train, items=items)
        except RecokitError as error:
            if not searched:  # the fault is in what the user gave, so no other trial would do better
                raise
            log.info("Trial %d failed: %s", trial.number, error)
            raise optuna.TrialPruned from error
        ranks = score(model, validation).ranks
        trial.set_user_attr("settings", model.settings)
        log.info("Trial %d: %s", trial.number, sentence(ranks))
        return float(merit(ranks).mean())

    def keep_best(study: optuna.Study, _: object = None) -> None:
        if _finished(study):
            text = HEADER + tomli_w.dumps(study.best_trial.user_attrs["settings"])
            with replacing(config) as draft:
                draft.write_text(text, "utf-8")

    study.optimize(objective, trials, 60 * minutes, callbacks=[keep_best], gc_after_trial=True)
    if not _finished(study):
        raise RecokitError("no trial finished: check that `recokit train` works with these flags")
    return dict(study.best_trial.user_attrs["settings"])


def _space(recipe: Recipe) -> Iterator[tuple[tuple[str, str], tuple[Tune, Any]]]:
    """((section, option), (its range, its value now))"""
    configs = {kind: plugin.config for kind in SLOTS if (plugin := getattr(recipe, kind))}
    configs |= {name: getattr(recipe, name) for name in (SECTIONS if recipe.encoder else ["shortlist"])}
    for section, config in configs.items():
        for name, field in type(config).model_fields.items():
            for mark in field.metadata:
                if isinstance(mark, Tune):
                    yield (section, name), (mark, getattr(config, name))


def _draw(trial: optuna.Trial, path: tuple[str, str], mark: Tune, now: float) -> float:
    if isinstance(now, int):
        return trial.suggest_int(".".join(path), int(mark.low), int(mark.high), log=mark.log)
    return trial.suggest_float(".".join(path), mark.low, mark.high, log=mark.log)


def _finished(study: optuna.Study) -> bool:
    return bool(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))


def _study(path: Path, question: object, sessions: Sessions) -> optuna.Study:
    """Named after the data and the settings, so that other ones never go on from these trials."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    name = hashlib.sha256(json.dumps(question).encode() + sessions.digest()).hexdigest()[:16]
    url = URL.create("sqlite", database=str(path)).render_as_string()
    study = optuna.create_study(storage=url, study_name=name, direction="maximize", load_if_exists=True)
    if study.trials:
        log.info("Going on after %d earlier trials", len(study.trials))
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=len(study.trials))
    return study
