"""The public model."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recokit.contracts import Batch, Embedder, Encoder, Feature, Reranker, Retriever, Source
from recokit.data.ids import as_id, as_ids
from recokit.data.reading import Reading
from recokit.data.sessions import Click, ItemId, Sessions, as_clicks
from recokit.errors import RecokitError
from recokit.ranking import answers, caps
from recokit.ranking.answers import Answer, Exclude
from recokit.ranking.explain import Reason, explained
from recokit.ranking.learning import Learner
from recokit.ranking.pipeline import Pipeline
from recokit.ranking.rules import Rules
from recokit.settings.layers import Settings, merge, preset_settings
from recokit.settings.recipe import Recipe
from recokit.storage import versions
from recokit.storage.model_files import Trained
from recokit.support.arrays import Floats, Mask

if TYPE_CHECKING:  # the readers and training are imported where they are used, so that an answer waits for neither
    import polars as pl

Options = Mapping[str, Any]
Event = ItemId | Click | Mapping[str, Any]  # an id, or {"item_id": ..., "event_type": ..., "timestamp": ...}


class Recommender:
    """Says what a visitor will click next. A component is a name, a configured object or a mapping of options.

    >>> model = Recommender(encoder="gru", training={"epochs": 3}).fit(read_sessions("clicks.csv"))
    >>> model.recommend(["sku-1", "sku-7"], k=2)
    [('sku-7', 0.21), ('sku-3', 0.08)]

    `sources` and `features` add to the built-in ones; `sources={"trends": False}` switches one off.
    Threads may share a model; its calls then take turns.
    """

    def __init__(
        self,
        embedder: str | Embedder | Options | None = None,
        encoder: str | Encoder | Options | None = None,
        retriever: str | Retriever | Options | None = None,
        reranker: str | Reranker | Options | None = "default",
        *,
        sources: Sequence[str | Source] | Options = (),
        features: Sequence[str | Feature] | Options = (),
        preset: str = "default",
        seed: int = 0,
        **sections: Options,
    ) -> None:
        slots = {"embedder": embedder, "encoder": encoder, "retriever": retriever, "reranker": reranker or "none"}
        chosen = {kind: part for kind, part in slots.items() if part not in (None, "default")}
        added = {"sources": sources, "features": features}
        self._recipe = Recipe.parse(merge(preset_settings(preset), chosen, added, sections, {"seed": seed}))
        self._trained: Trained | None = None
        self._learner: Learner | None = None  # once it has learned live
        self._lock = RLock()
        self._saved_as: dict[Path, str] = {}  # in each folder, the version that this model is or went on from
        self._is_warm_start = False
        self.version = "unsaved"

    @classmethod
    def baseline(cls, name: str) -> Self:
        """popularity, popular-now, recently-viewed, item-knn or session-knn: counts alone, with no TensorFlow."""
        return cls(preset=name, encoder="none")

    def __repr__(self) -> str:
        parts = (self._recipe.embedder, self._recipe.encoder, self._recipe.retriever, self._recipe.reranker)
        return f"Recommender({', '.join(type(part).__name__ for part in parts if part)})"

    def __contains__(self, item: object) -> bool:
        rows = self._pipeline.catalogue.rows
        return as_id(item, rows) in rows

    def fit(
        self,
        sessions: Any,
        *,
        items: Any = None,
        goal: str | Iterable[str] | None = None,
        checkpoints: str | Path | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on anything that `read_sessions` takes.

        `items` is an item table, as `read_items` takes it: its columns describe the items, new ones included.
        `goal` is an event type, or several, to rank by as well as by the next click.
        Each finished epoch is kept in the `checkpoints` folder, and `resume` goes on from the last.
        """
        from recokit.training.runs import from_the_start

        goals = [goal] if isinstance(goal, str) else goal or ()
        return self._become(from_the_start(self._recipe, sessions, items, goals, checkpoints, resume))

    def warm_start(self, sessions: Any, *, items: Any = None, force: bool = False) -> Self:
        """A new model that has also learned the sessions that this one has not. Unless forced, raises if worse."""
        from recokit.training.runs import going_on

        new = copy(self)._become(going_on(self._fitted, sessions, items, force))
        new._saved_as, new._is_warm_start = self._saved_as, True
        return new

    def recommend(
        self,
        session: Iterable[Event],
        k: int = 20,
        *,
        exclude: Exclude = (),
        rules: Rules | None = None,
        goal: str | None = None,
    ) -> Answer:
        """k distinct (item id, chance of being next), best first.

        `exclude` is ids, "current" (the last item and what was bought) or "seen".
        With a `goal` that the model was trained with, the chance is that of being among its later events of that type.

        >>> model.recommend(["sku-1", {"item_id": "sku-7", "event_type": "cart"}], goal="purchase", exclude="seen")
        """
        with self._lock:
            clicks, pipeline = self._clicks(session, "session"), self._pipeline.for_goal(goal)
            return answers.answer(pipeline, [clicks], answers.checked_k(k), exclude, rules, None)[0]

    def recommend_batch(
        self,
        sessions: Iterable[Iterable[Event]],
        k: int = 20,
        *,
        exclude: Exclude = (),
        rules: Rules | None = None,
        goal: str | None = None,
        learn: Sequence[int] | None = None,
    ) -> list[Answer]:
        """`learn` numbers each session's visit: its last click is then learned, in order, before it is answered."""
        with self._lock:
            lists, k = [self._clicks(session, "each session") for session in sessions], answers.checked_k(k)
            pipeline = self._pipeline.for_goal(goal)
            exclude = answers.checked_exclude(exclude, pipeline.catalogue.rows)
            if learn is None:
                return answers.answer(pipeline, lists, k, exclude, rules, None)
            learner, found = self._learning(learn, lists), []
            for run, when in learner.windows(learn, [each[-1] if each else None for each in lists]):
                found += answers.answer(learner.pipeline.for_goal(goal), lists[run], k, exclude, rules, when)
            return found

    def rank(
        self,
        session: Iterable[Event],
        candidates: Iterable[ItemId],
        *,
        rules: Rules | None = None,
        goal: str | None = None,
    ) -> Answer:
        """All the given items, best first: of `rules`, only boosts apply. Unknown ids come last, with a score of 0."""
        with self._lock:
            items = list(dict.fromkeys(as_ids(candidates, "candidates", self._pipeline.catalogue.rows)))
            return answers.ranked(self._pipeline.for_goal(goal), self._clicks(session, "session"), items, rules)

    def explain(
        self,
        session: Iterable[Event],
        k: int = 20,
        *,
        exclude: Exclude = (),
        rules: Rules | None = None,
        goal: str | None = None,
    ) -> list[tuple[str, float, list[Reason]]]:
        """What `recommend` gives, with the evidence for each item."""
        with self._lock:
            pipeline, clicks = self._pipeline.for_goal(goal), self._clicks(session, "session")
            exclude = answers.checked_exclude(exclude, pipeline.catalogue.rows)
            return explained(pipeline, clicks, answers.checked_k(k), exclude, rules)

    def similar_items(self, item: ItemId, k: int = 20, *, rules: Rules | None = None) -> Answer:
        """(item id, cosine), nearest first. With no vector for the item, it is what follows a click on it."""
        with self._lock:
            pipeline, rows, k = self._pipeline, self._pipeline.catalogue.rows, answers.checked_k(k)
            if (row := rows.get(item := as_id(item, rows))) is None:
                raise RecokitError(f"the model does not know the item {item!r}")
            if not (pipeline.network and pipeline.network.has_vector(row)):
                return self.recommend([item], k, exclude="current", rules=rules)
            return answers.similar(pipeline, pipeline.network, row, k, rules)

    def item_vectors(self, items: Iterable[ItemId] | None = None) -> Floats:
        """[items, width], for the given ids or for all of `item_ids`. A new item that is like no other has zeros."""
        network, catalogue = self._fitted.pipeline.network, self._fitted.pipeline.catalogue
        if not network:
            raise RecokitError("a baseline has no item vectors: train a model with an encoder")
        try:
            ids = catalogue.ids if items is None else as_ids(items, "items", catalogue.rows)
            rows = np.array([catalogue.rows[item] for item in ids], np.int64)
        except KeyError as error:
            raise RecokitError(f"the model has no vector for the item {error}") from None
        return network.vectors.take(rows, axis=0, mode="clip")[:, :-1] * catalogue.placed[rows, None]

    def evaluate(
        self,
        sessions: Any,
        k: int | Iterable[int] = 20,
        *,
        replay: bool = False,
        exclude: Exclude = (),
        rules: Rules | None = None,
        goal: str | None = None,
        last: bool = False,
        baseline: bool = False,
    ) -> dict[str, Any]:
        """P@k, MRR@k and NDCG@k in percent, for one k or several, over every prefix or only each session's `last`.

        With `replay`, a copy learns each click as it goes. With a `goal`, the targets are its later events.
        `baseline` adds the strongest simple baseline under that key, and with a goal also "without_goal".
        """
        from recokit.data.logs import read_sessions
        from recokit.evaluation.examples import Question
        from recokit.evaluation.scoring import checked_ks, score

        self._pipeline.for_goal(goal)
        question = Question(replay, answers.checked_exclude(exclude, self._pipeline.catalogue.rows), goal, last)
        log = read_sessions(sessions, reading=self.reading)
        scored = partial(score, sessions=log, k=checked_ks(k), rules=rules, **question._asdict())
        result = scored(model=self).summary()
        if baseline:
            from recokit.training.baselines import Rivals

            if goal is not None:
                result["without_goal"] = scored(model=self, by_goal=False).summary()
            name = Rivals.within(self._history).strongest(question)
            result["baseline"] = {"name": name, **scored(model=self.as_baseline(name), by_goal=False).summary()}
        return result

    def as_baseline(self, name: str) -> Self:
        """That baseline, fitted on this model's `history` and item table."""
        from recokit.training.baselines import baseline

        started, pipeline = perf_counter(), baseline(name, self._history)
        report = {**self.report, "curve": [], "validation": {}, "seconds": round(perf_counter() - started, 1)}
        return copy(self)._become(replace(self._fitted, pipeline=pipeline, report=report))

    def has_learned(self, sessions: Sessions) -> Mask:
        """[sessions]: it was trained on that one, which therefore cannot test it."""
        from recokit.training.warm_start import fingerprints

        return np.isin(fingerprints(sessions), self._fitted.seen)

    def learn(self, visits: Sequence[int], items: Sequence[Event]) -> None:
        """Count live clicks without answering them. What is learned live is never saved with the model."""
        with self._lock:
            clicks = self._clicks(items, "items")
            if len(clicks) < len(items):  # some were left out, and each must stay beside its visit
                clicks = [next(iter(self._clicks([item], "items")), None) for item in items]  # type: ignore[misc]
            self._learning(visits, clicks).learn(visits, clicks)

    def forget(self) -> None:
        """Drop all that was learned live."""
        with self._lock:
            self._learner = None

    def update_items(self, items: Any) -> None:
        """Take on a newer item table, whose new products then work at once. A model trained without one ignores it."""
        from recokit.data.attributes.values import overlaid
        from recokit.ranking.item_table import read_items

        pipeline = self._fitted.pipeline
        if (known := pipeline.catalogue.attributes) is None:
            return
        table = overlaid(read_items(items).attributes, known)
        if table is None or table.equals(known):
            return
        pipeline = pipeline.with_catalogue(pipeline.catalogue.with_attributes(table))
        with self._lock:
            self._trained = replace(self._fitted, pipeline=pipeline)
            if self._learner:
                self._learner.relist(pipeline)

    def copy(self) -> Self:
        """A model that learns and forgets apart from this one. They share the weights."""
        with self._lock:
            twin = copy(self)
            twin._learner, twin._lock = self._learner and self._learner.copy(), RLock()
        return twin

    def warm_up(self) -> None:
        """Load all compiled code now, so that no request waits for it."""
        ids = self._fitted.pipeline.catalogue.ids
        twin = copy(self)._become(self._fitted)
        for goal in (None, *self.goals):
            for rules in (None, Rules(block=ids[:1]), Rules(allow=ids[:1])):
                twin.recommend_batch([ids[:1], ids[:2], []] * 20, rules=rules, goal=goal)
                twin.recommend_batch([ids[:1], ids[:2]], rules=rules, goal=goal, learn=[0, 1])
        twin.rank(ids[:1], ids[-2:])
        twin.similar_items(ids[0])
        caps.warm_up()

    def check_against(self, old: "Recommender") -> None:
        """Raises if this model is clearly worse than the one that it would replace. `recokit train` asks first."""
        from recokit.training.gate import check_replacement

        check_replacement(self._fitted, old._fitted)

    def save(self, folder: str | Path) -> None:
        """Make this the folder's current model. The four before it are kept for `recokit rollback`.

        A warm start is refused if the folder that it came from has changed since, because that change would be lost.
        """
        place, write = Path(folder).resolve(), self._fitted.write
        parent = self._saved_as.get(place) if self._is_warm_start else None
        self.version = versions.publish(Path(folder), write, parent)
        self._saved_as = self._saved_as | {place: self.version}

    def export(self, folder: str | Path) -> None:
        """Write the network and an exact index as a SavedModel. The reranker is not included."""
        from recokit.storage.export import export

        export(self._fitted.pipeline, Path(folder))

    @property
    def settings(self) -> Settings:
        """Every option, as `Recommender(**settings)` takes them."""
        return self._recipe.settings()

    @property
    def report(self) -> dict[str, Any]:
        """Validation accuracy, the learning curve and the time that training took."""
        return self._fitted.report

    @property
    def is_trained(self) -> bool:
        return self._trained is not None

    @property
    def history(self) -> Sessions:
        """The items of the latest training sessions, up to about 4 million clicks."""
        return Sessions.from_arrays(self.item_ids, self._fitted.history["item"], self._fitted.history.offsets)

    @property
    def item_ids(self) -> list[str]:
        return list(self._fitted.pipeline.catalogue.ids)

    @property
    def attributes(self) -> "pl.DataFrame | None":
        """The item table that the model knows."""
        return self._fitted.pipeline.catalogue.attributes

    @property
    def goals(self) -> tuple[str, ...]:
        return tuple(self._fitted.pipeline.goals)

    @property
    def max_clicks(self) -> int:
        return self._recipe.network.max_clicks

    @property
    def reading(self) -> Reading:
        return self._fitted.reading

    @property
    def trained_until(self) -> float | None:
        return self._fitted.until

    @property
    def _fitted(self) -> Trained:
        if self._trained is None:
            raise RecokitError("the model is not trained: call fit(sessions), or use recokit.load(folder)")
        return self._trained

    @property
    def _pipeline(self) -> Pipeline:
        return self._learner.pipeline if self._learner else self._fitted.pipeline

    @property
    def _history(self) -> Batch:
        return replace(self._fitted.history, catalogue=self._fitted.pipeline.catalogue)  # with the latest item table

    def _become(self, trained: Trained, version: str = "unsaved") -> Self:
        self._trained, self._learner, self.version = trained, None, version
        self._recipe, self._lock = trained.pipeline.recipe, RLock()
        self._saved_as, self._is_warm_start = {}, False
        return self

    def _clicks(self, session: Iterable[Event], argument: str) -> list[Click]:
        return as_clicks(session, argument, self._fitted.reading, self._pipeline.catalogue.rows)

    def _learning(self, visits: Sequence[int], clicks: Sequence[object]) -> Learner:
        if len(visits) != len(clicks):
            raise RecokitError(f"there are {len(visits)} visit numbers for {len(clicks)} clicks: give one for each")
        self._learner = self._learner or Learner(self._fitted.pipeline)
        return self._learner


def load(folder: str | Path) -> Recommender:
    """The folder's current model."""
    blank = Recommender.baseline("popularity")
    model = versions.read(Path(folder), lambda place, version: blank._become(Trained.read(place), version))
    model._saved_as = {Path(folder).resolve(): model.version}
    return model
