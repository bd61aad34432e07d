"""The four kinds of plugin: log -> Sessions -> embedder -> encoder -> retriever -> reranker -> filters -> ids.

Plugins see catalogue rows, never ids. Batching, loss, training and saving the model are the toolkit's.
`search` and `score` may be called from several threads at once.
"""

from abc import ABC, abstractmethod
from inspect import get_annotations
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from recokit.data.sessions import Sessions
from recokit.support.arrays import Floats, Ints, Mask
from recokit.support.config import Config as Config
from recokit.support.config import Tune as Tune

if TYPE_CHECKING:
    import keras

    from recokit.ranking.shortlist import Shortlist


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


class Reranker(Component, ABC):
    """Scores a shortlist of candidates from their features."""

    kind = "reranker"
    learns: ClassVar[bool] = False
    """One that learns is fitted on held-out sessions, and is switched off where validation shows no gain."""

    @abstractmethod
    def score(self, shortlist: "Shortlist") -> Floats:
        """[sessions, candidates]: log-probabilities, up to a constant for each session."""

    def fit(self, shortlist: "Shortlist", answers: Ints, seed: int) -> None:
        """Learn that `answers` [sessions] are the columns of the shortlist that were clicked next."""

    def save(self, folder: Path) -> None:
        """Write what `fit` learned."""

    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""


KINDS: dict[str, type[Component]] = {kind.kind: kind for kind in (Embedder, Encoder, Retriever, Reranker)}
