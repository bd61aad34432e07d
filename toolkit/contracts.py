"""The kinds of plugin: Batch -> sources -> shortlist -> features -> reranker -> rules -> answers.

The network is one source, made of an embedder, an encoder and a retriever. Plugins see catalogue rows, never ids.
`search`, `propose`, `describe` and `score` may be called from several threads at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from inspect import get_annotations
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from recokit.data.batch import Batch as Batch
from recokit.data.batch import LiveClicks as LiveClicks
from recokit.data.catalogue import Catalogue as Catalogue
from recokit.data.sessions import Sessions
from recokit.data.shortlist import Column as Column
from recokit.data.shortlist import Search as Search
from recokit.data.shortlist import Shortlist as Shortlist
from recokit.support.arrays import Floats, Ints, Mask
from recokit.support.config import Config as Config
from recokit.support.config import Tune as Tune

if TYPE_CHECKING:
    import keras


class Component:
    """A plugin declares its options by annotating `config` with a subclass of Config."""

    kind: ClassVar[str]
    config: Config

    def __init__(self, **options: Any) -> None:
        self.config = self.config_class().parse(options, self.kind)

    @classmethod
    def config_class(cls) -> type[Config]:
        declaring = next(base for base in cls.__mro__ if "config" in get_annotations(base))
        return get_annotations(declaring, eval_str=True)["config"]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.config.__repr_str__(', ')})"  # type: ignore[misc]


class Embedder(Component, ABC):
    """Gives each item the vector that training starts from."""

    kind = "embedder"

    @abstractmethod
    def embed(self, sessions: Sessions, width: int, seed: int) -> Floats:
        """[items, width], one row for each of `sessions.item_ids`."""

    def embed_later(self, item_ids: list[str], trained: Floats, guesses: Floats) -> Floats:
        """[new items, width], for those first seen in the held-out sessions or in a warm start.

        `item_ids` names the rows of `trained` and then those of `guesses`, which come from the new items' clicks.
        """
        return guesses


class Encoder(Component, ABC):
    """The layers that read a session."""

    kind = "encoder"
    inputs: ClassVar[tuple[str, ...]] = ()
    """Further per-click inputs that the layer takes as keyword arguments; see `network.tower.CLICK_INPUTS`."""

    @abstractmethod
    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        """A new layer from [sessions, clicks, width] to the same shape, in which no click sees a later one.

        Padding is on the right, so such a layer needs no mask.
        """


class Retriever(Component, ABC):
    """Finds the items with the largest dot product."""

    kind = "retriever"

    @abstractmethod
    def index(self, vectors: Floats, queries: Floats, count: int) -> None:
        """Index `vectors` [items, d]. `queries` [n, d] and `count` are typical of the searches to come."""

    @abstractmethod
    def search(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        """[queries, count]: distinct rows, best first, where `allowed` [items] is true.

        The toolkit never asks for more rows than qualify.
        """

    def save(self, folder: Path) -> None:
        """Write whatever `load` needs beside the vectors, which the toolkit saves."""

    def load(self, folder: Path, vectors: Floats) -> None:
        self.index(vectors, vectors[:0], 1)


class Part(Component):
    """What sources and features have in common. One object may be both, to share work through `batch.notes`."""

    reads_moments: ClassVar[bool] = False
    """Set it if the answer to each session ignores what was observed after its place in `batch.moments`.

    Many live clicks can then be observed at once. Otherwise each is answered before the next is observed.
    """

    def fit(self, batch: Batch) -> None:
        """Learn from the training sessions, oldest first. Each fit, a warm start's too, is on a new object."""

    def prepare(self, catalogue: Catalogue) -> None:
        """Called after `fit` or `load`, and on a shallow copy whenever the item table changes."""

    def observe(self, clicks: LiveClicks) -> None:
        """Learn live clicks. It is called on a `copy`, and what it learns is never saved."""

    def copy(self) -> Self:
        """An object that can observe without changing this one."""
        return deepcopy(self) if self.observes else self

    def save(self, folder: Path) -> None:
        """Write what `fit` learned."""

    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""

    @property
    def observes(self) -> bool:
        return type(self).observe is not Part.observe


class Source(Part, ABC):
    """Proposes candidates."""

    kind = "source"

    @abstractmethod
    def propose(self, batch: Batch, search: Search) -> Ints:
        """[sessions, any number]: rows, with -1 where there is none."""


class Feature(Part, ABC):
    """Describes candidates, for the reranker."""

    kind = "feature"
    columns: Sequence[Column | str]
    """What `describe` gives. They may depend on `fit`, but not on a later item table."""

    @abstractmethod
    def describe(self, batch: Batch, rows: Ints) -> Floats | Sequence[Floats]:
        """One [sessions, candidates] of finite numbers for each of `columns`.

        `rows` ends in -1 where a session has fewer candidates, and may hold items that came after `fit`;
        `batch.lookup` copes with both.
        """


class Reranker(Component, ABC):
    """Scores a shortlist of candidates from their features."""

    kind = "reranker"
    learns: ClassVar[bool] = False
    """One that learns is fitted on held-out sessions, and is switched off where validation shows no gain."""
    knows_live: ClassVar[bool] = False
    """Set it if `score` is right for live clicks and unknown items too. Otherwise counts are blended in for those."""
    drawn: ClassVar[int | None] = None
    """Fit on only this many candidates of each list, which saves time and memory. See `Shortlist.inclusion`."""

    @abstractmethod
    def score(self, shortlist: Shortlist) -> Floats:
        """[sessions, candidates]: log-probabilities, up to a constant for each session."""

    def fit(self, shortlist: Shortlist, answers: Ints, seed: int) -> None:
        """Learn that `answers` [sessions] are the columns of the shortlist that were clicked next."""

    def save(self, folder: Path) -> None:
        """Write what `fit` learned."""

    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""


SLOTS: dict[str, type[Component]] = {kind.kind: kind for kind in (Embedder, Encoder, Retriever, Reranker)}  # one each
KINDS: dict[str, type[Component]] = {**SLOTS, "source": Source, "feature": Feature}
