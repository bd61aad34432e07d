"""The public model."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from threading import RLock
from time import perf_counter
from typing import Any, Self

import numpy as np

from recokit.contracts import Embedder, Encoder, Reranker, Retriever
from recokit.data.logs import read_sessions
from recokit.data.sessions import ItemId, Reading, as_id, as_ids
from recokit.errors import RecokitError
from recokit.evaluation import scoring
from recokit.ranking import answers
from recokit.ranking.answers import Answer, Exclude
from recokit.ranking.explain import Reason, explained
from recokit.ranking.pipeline import Pipeline
from recokit.ranking.rules import Rules
from recokit.settings.layers import Settings, merge, preset_settings
from recokit.settings.recipe import Recipe
from recokit.storage import versions
from recokit.storage.model_files import Trained
from recokit.support.arrays import Floats
from recokit.training import fitting
from recokit.training.checkpoint import Checkpoint
from recokit.training.warm_start import fingerprints, warm_start

Options = Mapping[str, Any]


class Recommender:
    """Says what a visitor will click next. A component is a name, a configured object or a mapping of options.

    >>> model = Recommender(encoder="gru", training={"epochs": 3}).fit(read_sessions("clicks.csv"))
    >>> model.recommend(["sku-1", "sku-7"], k=2)
    [('sku-7', 0.21), ('sku-3', 0.08)]

    Threads may share a model; its calls then take turns.
    """

    def __init__(
        self,
        embedder: str | Embedder | Options | None = None,
        encoder: str | Encoder | Options | None = None,
        retriever: str | Retriever | Options | None = None,
        reranker: str | Reranker | Options | None = "default",
        *,
        preset: str = "default",
        seed: int = 0,
        **sections: Options,
    ) -> None:
        parts = {"embedder": embedder, "encoder": encoder, "retriever": retriever, "reranker": reranker or "none"}
        chosen = {kind: part for kind, part in parts.items() if part not in (None, "default")}
        self._recipe = Recipe.parse(merge(preset_settings(preset), chosen, sections, {"seed": seed}))
        self._trained: Trained | None = None
        self._live: Pipeline | None = None  # the trained pipeline, with counts of its own once it has learned live
        self._lock = RLock()
        self.version = "unsaved"

    @classmethod
    def baseline(cls, name: str) -> Self:
        """popularity, item-knn or session-knn: counts alone, with no network and no TensorFlow."""
        return cls(preset=name, encoder="none")

    def __repr__(self) -> str:
        parts = (self._recipe.embedder, self._recipe.encoder, self._recipe.retriever, self._recipe.reranker)
        return f"Recommender({', '.join(type(part).__name__ for part in parts if part)})"

    def __contains__(self, item: ItemId) -> bool:
        return as_id(item) in self._pipeline.catalogue.rows

    def fit(self, sessions: Any, *, checkpoints: str | Path | None = None, resume: bool = False) -> Self:
        """Train on anything that `read_sessions` takes. Each finished epoch is kept in the `checkpoints` folder."""
        whole, started = read_sessions(sessions), perf_counter()
        sessions = fitting.trainable(whole)
        if resume and checkpoints is None:
            raise RecokitError("resume needs the folder of the run to go on with: add checkpoints=FOLDER")
        checkpoint = None if checkpoints is None else Checkpoint.at(Path(checkpoints), self._recipe, sessions, resume)
        pipeline, report = fitting.fit(self._recipe, sessions, checkpoint)
        report["seconds"] = round(perf_counter() - started, 1)
        return self._become(Trained(pipeline, report, whole.reading, whole.until, fingerprints(whole)))

    def warm_start(self, sessions: Any) -> Self:
        """A new model that has also learned the sessions that this one has not. Raises if it comes out worse."""
        old, sessions, started = self._fitted, read_sessions(sessions), perf_counter()
        marks = fingerprints(sessions)
        unseen = np.flatnonzero(~np.isin(marks, old.seen))
        if not len(unseen):
            raise RecokitError("the model has already learned every session of this log: give it newer ones")
        pipeline, report = warm_start(old.pipeline, old.report, fitting.trainable(sessions.take(unseen)))
        report["seconds"] = round(perf_counter() - started, 1)
        until = max(filter(None, (old.until, sessions.until)), default=None)
        return copy(self)._become(
            Trained(pipeline, report, sessions.reading, until, np.append(old.seen, marks[unseen]))
        )

    def recommend(
        self, session: Iterable[ItemId], k: int = 20, *, exclude: Exclude = (), rules: Rules | None = None
    ) -> Answer:
        """k distinct (item id, chance of being next), best first. `exclude` is ids, "current" or "seen"."""
        return self.recommend_batch([as_ids(session, "session")], k, exclude=exclude, rules=rules)[0]

    def recommend_batch(
        self,
        sessions: Iterable[Iterable[ItemId]],
        k: int = 20,
        *,
        exclude: Exclude = (),
        rules: Rules | None = None,
        learn: Sequence[int] | None = None,
    ) -> list[Answer]:
        """`learn` numbers each session's visit: its last click is then learned, in order, before it is answered."""
        lists, k = [as_ids(session, "each session") for session in sessions], answers.checked_k(k)
        with self._lock:
            before = None if learn is None else self._admit(learn, [each[-1] if each else None for each in lists])[1]
            return answers.answer(self._pipeline, lists, k, exclude, rules, before)

    def rank(self, session: Iterable[ItemId], candidates: Iterable[ItemId]) -> Answer:
        """The given items, best first. Ids that the model does not know come last, with a chance of 0."""
        items = list(dict.fromkeys(as_ids(candidates, "candidates")))
        with self._lock:
            return answers.ranked(self._pipeline, as_ids(session, "session"), items)

    def explain(
        self, session: Iterable[ItemId], k: int = 20, *, exclude: Exclude = (), rules: Rules | None = None
    ) -> list[tuple[str, float, list[Reason]]]:
        """What `recommend` gives, with the evidence for each item."""
        items = as_ids(session, "session")
        exclude = answers.checked_exclude(exclude)
        with self._lock:
            return explained(self._pipeline, items, answers.checked_k(k), exclude, rules)

    def similar_items(self, item: ItemId, k: int = 20, *, rules: Rules | None = None) -> Answer:
        """(item id, cosine), nearest first. With no vector for the item, it is what follows a click on it."""
        item, k = as_id(item), answers.checked_k(k)
        with self._lock:
            pipeline = self._pipeline
            if (row := pipeline.catalogue.rows.get(item)) is None:
                raise RecokitError(f"the model does not know the item {item!r}")
            if not pipeline.network or row >= len(pipeline.network.vectors):
                return self.recommend([item], k, exclude="current", rules=rules)
            allowed, _ = answers.restrictions(pipeline, [], (), rules)
            return answers.named(pipeline, *pipeline.network.neighbours(row, k + 1, allowed), k, [{row}])[0]

    def item_vectors(self, items: Iterable[ItemId] | None = None) -> Floats:
        """[items, width], for the given ids or for all of `item_ids`."""
        pipeline = self._fitted.pipeline
        if not pipeline.network:
            raise RecokitError("a baseline has no item vectors: train a model with an encoder")
        try:
            rows = slice(None) if items is None else [pipeline.catalogue.rows[each] for each in as_ids(items, "items")]
        except KeyError as error:
            raise RecokitError(f"the model has no vector for the item {error}") from None
        return np.array(pipeline.network.vectors[rows, :-1])

    def evaluate(
        self, sessions: Any, k: int = 20, *, replay: bool = False, exclude: Exclude = (), rules: Rules | None = None
    ) -> dict[str, Any]:
        """P@k, MRR@k and NDCG@k in percent over every prefix. With `replay`, a copy learns each click as it goes."""
        exclude = answers.checked_exclude(exclude)
        return scoring.score(self, read_sessions(sessions), k, replay, exclude=exclude, rules=rules).summary()

    def learn(self, visits: Sequence[int], items: Sequence[ItemId]) -> None:
        """Count live clicks without answering them. What is learned live is never saved with the model."""
        with self._lock:
            admitted = self._admit(visits, as_ids(items, "items"))
            self._pipeline.counts.learn(*admitted)

    def forget(self) -> None:
        """Drop all that was learned live."""
        with self._lock:
            self._live = self._fitted.pipeline

    def copy(self) -> Self:
        """A model that learns and forgets apart from this one. They share the weights."""
        with self._lock:
            twin = copy(self)
            twin._live = self._pipeline if self._live is self._fitted.pipeline else self._pipeline.with_own_counts()
        return twin

    def warm_up(self) -> None:
        """Load all compiled code now, so that no request waits for it."""
        ids = self._fitted.pipeline.catalogue.ids
        with self._lock:
            self._pipeline.warm_up()
            self.recommend_batch([ids[:1], ids[:2], []] * 20, rules=Rules(block=ids[:1]))
            self.recommend(ids[:1], rules=Rules(allow=ids[:1]))
            self.similar_items(ids[0])

    def save(self, folder: str | Path) -> None:
        """Make this the folder's current model. The one before is kept for `recokit rollback`."""
        self.version = versions.publish(Path(folder), self._fitted.write)

    def export(self, folder: str | Path) -> None:
        """Write the network and an exact index as a SavedModel. The reranker is not included."""
        from recokit.storage.export import export

        export(self._fitted.pipeline, Path(folder))

    @property
    def settings(self) -> Settings:
        """Every option, as `Recommender(**settings)` takes them."""
        return self._recipe.settings()

    @property
    def report(self) -> fitting.Report:
        """Validation accuracy, the learning curve and the time that training took."""
        return self._fitted.report

    @property
    def item_ids(self) -> list[str]:
        return list(self._fitted.pipeline.catalogue.ids)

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
        return self._live or self._fitted.pipeline

    def _become(self, trained: Trained, version: str = "unsaved") -> Self:
        self._trained, self._live, self.version = trained, trained.pipeline, version
        self._recipe = trained.pipeline.recipe
        return self

    def _admit(self, visits: Sequence[int], items: Sequence[str | None]) -> tuple[Any, Any]:
        if len(visits) != len(items):
            raise RecokitError(f"there are {len(visits)} visit numbers for {len(items)} clicks: give one for each")
        if self._pipeline is self._fitted.pipeline:
            self._live = self._pipeline.with_own_counts()
        return self._pipeline.counts.admit(self._pipeline.catalogue, visits, items)


def load(folder: str | Path) -> Recommender:
    """The folder's current model."""
    blank = Recommender.baseline("popularity")
    return versions.read(Path(folder), lambda place, version: blank._become(Trained.read(place), version))
