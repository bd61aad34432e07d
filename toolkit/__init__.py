"""Session-based recommendation: given a visitor's clicks so far, say what they will click next.

>>> model = recokit.Recommender().fit(recokit.read_sessions("clicks.csv"))
>>> model.recommend(["sku-1", "sku-7"], k=3)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recokit.contracts import Batch as Batch
    from recokit.contracts import Column as Column
    from recokit.contracts import Config as Config
    from recokit.contracts import Embedder as Embedder
    from recokit.contracts import Encoder as Encoder
    from recokit.contracts import Feature as Feature
    from recokit.contracts import Reranker as Reranker
    from recokit.contracts import Retriever as Retriever
    from recokit.contracts import Source as Source
    from recokit.contracts import Tune as Tune
    from recokit.data.demo import demo_items as demo_items
    from recokit.data.demo import demo_shop as demo_shop
    from recokit.data.logs import read_sessions as read_sessions
    from recokit.data.sessions import Sessions as Sessions
    from recokit.errors import RecokitError as RecokitError
    from recokit.ranking.item_table import read_items as read_items
    from recokit.ranking.rules import Rules as Rules
    from recokit.recommender import Recommender as Recommender
    from recokit.recommender import load as load
    from recokit.studies.frame import compare as compare

# Each name is imported on first use, so that `recokit --help` does not wait for Numba and Polars.
_MODULES = {
    "Batch": "contracts",
    "Column": "contracts",
    "Config": "contracts",
    "Feature": "contracts",
    "Source": "contracts",
    "Embedder": "contracts",
    "Encoder": "contracts",
    "Reranker": "contracts",
    "Retriever": "contracts",
    "Tune": "contracts",
    "compare": "studies.frame",
    "demo_items": "data.demo",
    "demo_shop": "data.demo",
    "RecokitError": "errors",
    "read_items": "ranking.item_table",
    "read_sessions": "data.logs",
    "Recommender": "recommender",
    "load": "recommender",
    "Rules": "ranking.rules",
    "Sessions": "data.sessions",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recokit' has no attribute {name!r}")
    return getattr(import_module(f"recokit.{_MODULES[name]}"), name)
