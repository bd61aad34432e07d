"""Checked settings: everything that decides what `fit` builds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recokit.contracts import SLOTS, Embedder, Encoder, Part, Reranker, Retriever
from recokit.errors import RecokitError
from recokit.settings.layers import (
    GROUPS,
    SECTIONS,
    NetworkConfig,
    Settings,
    ShortlistConfig,
    TrainingConfig,
    create,
    describe,
)


@dataclass(frozen=True)
class Recipe:
    seed: int
    embedder: Embedder | None  # these three are None for a model with no network
    encoder: Encoder | None
    retriever: Retriever | None
    reranker: Reranker | None
    sources: Mapping[str, Part | None]  # None for one that is switched off
    features: Mapping[str, Part | None]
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
        for group, kind in GROUPS.items():
            sections[group] = {name: _part(kind, name, value) for name, value in settings[group].items()}
        recipe = cls(seed, embedder, encoder, retriever, create("reranker", settings["reranker"]), **sections)
        if recipe.encoder is None and recipe.reranker is None:
            raise RecokitError("with no encoder there must be a reranker, such as listwise or session-knn")
        if not recipe.sources.get("popular"):
            raise RecokitError(
                "the source 'popular' cannot be switched off: it is what makes every answer k items long"
            )
        if both := recipe.sources.keys() & recipe.features.keys():
            raise RecokitError(f"{min(both)!r} is both a source and a feature: name it only as a source")
        return recipe

    @property
    def parts(self) -> dict[str, Part]:
        """In the order in which they are asked. The counts come last, to vote on every candidate in one pass."""
        chosen = {name: part for name, part in {**self.sources, **self.features}.items() if part}
        return dict(sorted(chosen.items(), key=lambda each: each[0] == "counts"))

    def settings(self) -> Settings:
        return {
            "seed": self.seed,
            **{kind: describe(getattr(self, kind)) for kind in SLOTS},
            **{group: {name: _options(part) for name, part in getattr(self, group).items()} for group in GROUPS},
            **{name: getattr(self, name).model_dump() for name in SECTIONS},
        }


def _part(kind: str, name: str, value: Any) -> Part | None:
    return None if value is False else create(kind, {"name": name, **value} if isinstance(value, Mapping) else value)


def _options(part: Part | None) -> Settings | bool:
    return part.config.model_dump(mode="json") if part else False
