"""The simple baselines, fitted on a model's own sessions, and which of them is the one to beat."""

from dataclasses import replace

import numpy as np

from recokit.data.batch import Batch
from recokit.errors import RecokitError
from recokit.evaluation.examples import Examples, Question
from recokit.evaluation.metrics import merit
from recokit.ranking.pipeline import Pipeline
from recokit.settings.layers import BASELINES, preset_settings
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Ints
from recokit.training.assembly import Shop, counted
from recokit.training.validation import hold_out, ranks_of

CHOICE_EXAMPLES = 1500  # a wrong choice is then between baselines about a point apart
CHOICE_CLICKS = 20_000  # that each learns, where the choice is for a replay
HELD_OUT = 0.2
QUESTIONS = {  # for the rows of a validation report
    "model": Question(),
    "model, learning": Question(replay=True),
    "model, --exclude current": Question(exclude="current"),
}


def baseline(name: str, history: Batch) -> Pipeline:
    """What the preset of that name fits on these sessions."""
    if name not in BASELINES:
        raise RecokitError(f"there is no baseline {name!r}: choose from {', '.join(BASELINES)}")
    recipe = Recipe.parse(preset_settings(name))
    assert recipe.reranker
    return replace(counted(recipe, history), reranker=recipe.reranker, knows_live=recipe.reranker.knows_live)


class Rivals:
    """Every baseline, fitted on `history`, to be judged on the later sessions `held`."""

    def __init__(self, history: Batch, held: Batch) -> None:
        self._pipelines, self._held = {name: baseline(name, history) for name in BASELINES}, held.on(history.catalogue)

    @classmethod
    def within(cls, history: Batch) -> "Rivals":
        """The newest of the sessions are held out."""
        catalogue, (older, held) = history.catalogue, hold_out(history, HELD_OUT)
        return cls(Shop(catalogue.event_types, catalogue.attributes, catalogue.uses).adopt(older), held)

    def strongest(self, question: Question) -> str:
        held = self._held
        if question.replay:
            held = held.take(np.flatnonzero(held.offsets[1:] > held.offsets[-1] - CHOICE_CLICKS))
        examples = _examples(held, question)
        if not len(examples.lasts):  # the goal may be too rare
            examples = _examples(held, Question())
        sample = examples.take(np.arange(0, len(examples.lasts), 1 + len(examples.lasts) // CHOICE_EXAMPLES))
        return max(BASELINES, key=lambda name: merit(ranks_of(self._pipelines[name], held, sample, question)).sum())

    def to_beat(self, question: Question, newest: int) -> tuple[str, Ints]:
        """(the strongest, its ranks on the `newest` examples)"""
        name, examples = self.strongest(question), _examples(self._held, question)
        examples = examples.take(np.arange(len(examples.lasts) - newest, len(examples.lasts)))
        return name, ranks_of(self._pipelines[name], self._held, examples, question)


def beside_baselines(rows: dict[str, Ints], recipe: Recipe, history: Batch, held: Batch) -> dict[str, Ints]:
    """After each of the model's rows of ranks on the newest examples of `held`, that of the baseline to beat."""
    if not (recipe.encoder or (recipe.reranker and recipe.reranker.learns)):  # it is a baseline itself
        return rows
    rivals, both = Rivals(history, held), {}
    for row, ranks in rows.items():
        both[row] = ranks
        if row in QUESTIONS:
            name, found = rivals.to_beat(QUESTIONS[row], len(ranks))
            both[row.replace("model", f"baseline {name}")] = found
    return both


def _examples(held: Batch, question: Question) -> Examples:
    return question.examples(held.offsets, held["item"], held["event"], held.catalogue.event_types)
