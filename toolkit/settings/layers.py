"""The toolkit's own options, the presets, and how layers of settings combine."""

import sys
from collections.abc import Mapping
from copy import copy
from typing import Annotated, Any, Literal

from pydantic import Field

from recokit.contracts import KINDS, SLOTS, Component
from recokit.errors import RecokitError
from recokit.settings.registry import find, installed, loaded, name_of
from recokit.support.config import Config, Tune

Settings = dict[str, Any]  # {"seed": 0, "encoder": {"name": "transformer", "layers": 2}, "training": {...}, ...}


class NetworkConfig(Config):
    width: int = Field(128, ge=4, le=2048)
    """Size of an item vector."""
    max_clicks: int = Field(32, ge=1, le=512)
    """How many of a session's latest clicks are read."""
    head: Literal["cosine", "dot"] = "cosine"
    """Cosine with a pooled query and a copy head, or the paper's plain dot product."""
    scale: Annotated[float, Tune(8, 20)] = Field(12.0, gt=0, le=40)
    """Multiplies the cosine."""
    dropout: Annotated[float, Tune(0, 0.5)] = Field(0.3, ge=0, lt=1)
    """Share of the input vectors dropped in training."""
    events: bool = True
    """Whether the encoder reads each click's event type and its gap in time, where the log has them."""


class TrainingConfig(Config):
    objective: Literal["sampled", "full", "in-batch"] = "sampled"
    """What the next click is told apart from: sampled items, all items, or the step's other targets."""
    negatives: int = Field(2048, ge=1)
    """Items drawn for each step of the sampled objective."""
    batch_size: int = Field(2048, ge=1)
    """Targets a step; a small log takes fewer, so that an epoch has 150 steps."""
    epochs: Annotated[int, Tune(2, 8)] = Field(4, ge=1)
    """The most passes over the log; the learning rate decays over this many."""
    patience: int = Field(2, ge=1)
    """Stop after this many epochs with no gain on validation."""
    learning_rate: Annotated[float, Tune(5e-4, 1e-2, log=True)] = Field(3e-3, gt=0, le=1)
    """Adam's peak rate."""
    item_learning_rate: Annotated[float, Tune(0.01, 0.2, log=True)] = Field(0.05, gt=0, le=10)
    """Adagrad's peak rate for item rows. The full objective touches every row, so it uses Adam for them too."""
    validation: float = Field(0.2, gt=0, le=0.5)
    """Share of the newest sessions held out, up to about 100,000 examples."""
    search_minutes: float = Field(0, ge=0)
    """About the most time to spend in all, trying more clicks, depth and epochs on validation. 0 tries nothing."""
    keep_reranker: bool = False
    """Keep a reranker that learns even if validation shows no gain from it."""


class ShortlistConfig(Config):
    retrieved: int = Field(64, ge=1, le=256)
    """Candidates from the retriever; a larger k raises it."""
    related: int = Field(32, ge=0, le=256)
    """Further places, for the session's own items and those clicked with them."""
    neighbours: Annotated[int, Tune(50, 1000, log=True)] = Field(200, ge=4, le=10_000)
    """Latest sessions that vote through the last click; a quarter as many vote through each earlier one."""


SECTIONS: dict[str, type[Config]] = {"network": NetworkConfig, "training": TrainingConfig, "shortlist": ShortlistConfig}

# A model has any number of these, each under its name: {"sources": {"trends": {"count": 30}, "catalogue": False}}.
GROUPS = {"sources": "source", "features": "feature"}

IDS_ONLY: Settings = {  # nothing but the items of the training log and their order
    "sources": {"session": {"unknown": False}, "catalogue": False, "trends": False, "counts": {"recent": 0}},
    "features": {"attributes": False, "events": False, "habits": False},
}

PRESETS: dict[str, Settings] = {
    "default": {
        "seed": 0,
        "embedder": "skipgram",
        "encoder": "transformer",
        "retriever": "scann" if sys.platform == "linux" else "exact",
        "reranker": "listwise",
        "sources": ["popular", "session", "catalogue", "trends", "counts"],
        "features": ["attributes", "events", "habits"],
    },
    "paper": {
        **IDS_ONLY,
        "embedder": {"window": 5},
        "encoder": {
            "name": "transformer",
            "layers": 4,
            "heads": 4,
            "expansion": 2,
            "dropout": 0.2,
            "positions": "sinusoidal",
            "decoder": True,
        },
        "retriever": "exact",
        "reranker": "none",
        "network": {"head": "dot", "dropout": 0.4, "events": False},
        "training": {"objective": "full", "learning_rate": 1e-3, "epochs": 5, "batch_size": 1024, "validation": 0.1},
    },
    "best": {
        "reranker": {"width": 96},
        "training": {"negatives": 4096, "search_minutes": 30},
        "shortlist": {"retrieved": 96, "neighbours": 500},
    },
    "popularity": {**IDS_ONLY, "encoder": "none", "reranker": "popularity", "shortlist": {"neighbours": 4}},
    "popular-now": {
        "encoder": "none",
        "reranker": "popular-now",
        "sources": {"session": False, "catalogue": False, "trends": {"notable": 0}, "counts": False},
        "features": IDS_ONLY["features"],
    },
    "recently-viewed": {
        "encoder": "none",
        "reranker": "recently-viewed",
        "sources": {"catalogue": False, "trends": False, "counts": False, "category": True},
        "features": IDS_ONLY["features"],
    },
    "item-knn": {
        **IDS_ONLY,
        "encoder": "none",
        "reranker": "item-knn",
        "shortlist": {"related": 200, "neighbours": 1000},
    },
    "session-knn": {
        **IDS_ONLY,
        "encoder": "none",
        "reranker": "session-knn",
        "shortlist": {"related": 100, "neighbours": 500},
    },
}

BASELINES = ("popularity", "popular-now", "recently-viewed", "item-knn", "session-knn")  # among the presets


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, option by option. Naming another plugin drops the options meant for the earlier one."""
    merged: Settings = {}
    for layer in layers:
        for section, value in layer.items():
            if section not in (known := ["seed", *SLOTS, *GROUPS, *SECTIONS]):
                raise RecokitError(f"{section} is not a section; use {', '.join(known)}")
            earlier = merged.get(section, {})
            if section in GROUPS:
                later = _by_name(section, value).items()
                merged[section] = earlier | {name: _over(earlier.get(name), each) for name, each in later}
            else:
                merged[section] = _over(
                    earlier, {"name": value} if section in SLOTS and isinstance(value, str) else value
                )
    return merged


def _over(earlier: Any, value: Any) -> Any:
    if isinstance(value, Mapping) and isinstance(earlier, Component):
        earlier = describe(earlier)
    if not (isinstance(value, Mapping) and isinstance(earlier, Mapping)):
        return value
    is_same_plugin = value.get("name", earlier.get("name")) == earlier.get("name")
    return {**earlier, **value} if is_same_plugin else value


def _by_name(group: str, plugins: Any) -> dict[str, Any]:
    """From a mapping of names to options, True or False, or from a list of names and configured objects."""
    if isinstance(plugins, Mapping):
        return {name: {} if options is True else options for name, options in plugins.items()}
    named: dict[str, Any] = {}
    for plugin in plugins if isinstance(plugins, list | tuple) else [plugins]:
        if isinstance(plugin, str):
            named[plugin] = {}
        elif isinstance(plugin, KINDS[GROUPS[group]]):
            named[name_of(plugin)] = plugin
        else:
            raise RecokitError(f"{group} must list names, or instances of recokit.{KINDS[GROUPS[group]].__name__}")
    return named


def preset_settings(name: str) -> Settings:
    """A preset of the toolkit's, or the settings that an entry point of the group `recokit.presets` names."""
    if name in PRESETS:
        return over_defaults(PRESETS[name])
    if name not in installed("preset"):
        raise RecokitError(f"there is no preset {name!r}: choose from {', '.join([*PRESETS, *installed('preset')])}")
    return over_defaults(loaded("preset", name))


def over_defaults(*layers: Mapping[str, Any]) -> Settings:
    return merge(PRESETS["default"], *layers)


def describe(plugin: Component | None) -> Settings:
    return {"name": "none"} if plugin is None else {"name": name_of(plugin), **plugin.config.model_dump(mode="json")}


def create(kind: str, value: Any) -> Any:
    """A new plugin from its description, or from a configured object, which fitting must leave untouched."""
    if isinstance(value, KINDS[kind]):
        return copy(value)
    if not isinstance(value, Mapping):
        raise RecokitError(f"{kind} must be a plugin's name or an instance of recokit.{KINDS[kind].__name__}")
    options = dict(value)
    name = options.pop("name")
    if name == "none" and kind in ("encoder", "reranker"):
        Config.parse(options, kind)
        return None
    return find(kind, name)(**options)
