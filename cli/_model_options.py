"""The flags that say which model to build. Later ones win: preset, then config file, then flags, then --set."""

import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from recokit.cli._options import flag_group
from recokit.errors import RecokitError

Layers = list[dict[str, Any]]  # for `settings.merge`; empty when no flag was given


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="The model")


def _layers(
    embedder: Annotated[str | None, _flag("--embedder", "NAME", "Default: skipgram. See `recokit plugins`.")] = None,
    encoder: Annotated[str | None, _flag("--encoder", "NAME", "Default: transformer.")] = None,
    retriever: Annotated[str | None, _flag("--retriever", "NAME", "Default: scann on Linux, else exact.")] = None,
    reranker: Annotated[str | None, _flag("--reranker", "NAME|none", "Default: listwise.")] = None,
    sources: Annotated[list[str] | None, _flag("--source", "NAME", "One more source of candidates.")] = None,
    features: Annotated[list[str] | None, _flag("--feature", "NAME", "One more feature for the reranker.")] = None,
    preset: Annotated[
        str | None, _flag("--preset", "NAME", "paper, best, fpmc, or a baseline such as recently-viewed.")
    ] = None,
    config: Annotated[Path | None, _flag("--config", "FILE.toml", "Settings, such as `recokit tune` writes.")] = None,
    assignments: Annotated[
        list[str] | None, _flag("--set", "SECTION.OPTION=VALUE", "One option, such as encoder.layers=4.")
    ] = None,
    seed: Annotated[int | None, _flag("--seed", "N", "The same seed gives the same model. Default: 0.")] = None,
) -> Layers:
    from recokit.settings.layers import preset_settings

    flags = {"embedder": embedder, "encoder": encoder, "retriever": retriever, "reranker": reranker, "seed": seed}
    groups = {"sources": sources or None, "features": features or None}
    layers = [
        preset_settings(preset) if preset else {},
        _read(config) if config else {},
        {name: value for name, value in (flags | groups).items() if value is not None},
        *parse_assignments(assignments or ()),
    ]
    return list(filter(None, layers))


def parse_assignments(assignments: Iterable[str]) -> Layers:
    """["encoder.layers=4", "seed=1"] -> [{"encoder": {"layers": 4}}, {"seed": 1}]"""
    layers: Layers = []
    for assignment in assignments:
        path, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise RecokitError(f"{assignment!r} is not SECTION.OPTION=VALUE, such as encoder.layers=4")
        value: Any = text  # a bare word is text
        with suppress(tomllib.TOMLDecodeError):
            value = tomllib.loads(f"value = {text}")["value"]
        for key in reversed(path.split(".")):
            value = {key: value}
        layers.append(value)
    return layers


def _read(config: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(config.read_text("utf-8-sig"))
    except ValueError as error:
        raise RecokitError(f"{config} is not TOML in UTF-8: {error}") from None


with_model_options = flag_group("layers", _layers)
