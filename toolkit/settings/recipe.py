"""Checked settings: everything that decides what `fit` builds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recokit.contracts import KINDS, Embedder, Encoder, Reranker, Retriever
from recokit.errors import RecokitError
from recokit.settings.layers import SECTIONS, NetworkConfig, Settings, ShortlistConfig, TrainingConfig, create, describe


@dataclass(frozen=True)
class Recipe:
    seed: int
    embedder: Embedder | None  # these three are None for a baseline, which has no network
    encoder: Encoder | None
    retriever: Retriever | None
    reranker: Reranker | None
    network: NetworkConfig
    training: TrainingConfig
    shortlist: ShortlistConfig

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> "Recipe":
        if type(seed := settings["seed"]) is not int or not 0 <= seed < 2**32:
            raise RecokitError(f"seed cannot be {seed!r}: give a whole number from 0 to {2**32 - 1}")
        sections: dict[str, Any] = {
            name: config.parse(settings.get(name, {}), name) for name, config in SECTIONS.items()
        }
        encoder = create("encoder", settings["encoder"])
        embedder, retriever = (encoder and create(kind, settings[kind]) for kind in ("embedder", "retriever"))
        recipe = cls(seed, embedder, encoder, retriever, create("reranker", settings["reranker"]), **sections)
        if recipe.encoder is None and (recipe.reranker is None or recipe.reranker.learns):
            raise RecokitError("with no encoder the reranker must be a baseline: popularity, item-knn or session-knn")
        return recipe

    def settings(self) -> Settings:
        return {
            "seed": self.seed,
            **{kind: describe(getattr(self, kind)) for kind in KINDS},
            **{name: getattr(self, name).model_dump() for name in SECTIONS},
        }
