"""Finds plugins through the entry point groups `recokit.embedders`, `recokit.encoders` and so on."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from recokit.contracts import KINDS, Component
from recokit.errors import RecokitError


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in sorted(entry_points(group=f"recokit.{kind}s"), key=lambda p: p.name)}


def loaded(kind: str, name: str) -> Any:
    """Only the named plugin is imported, so a broken one harms no other."""
    try:
        return installed(kind)[name].load()
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise RecokitError(f"the {kind} {name!r} fails to load ({cause}): reinstall it or choose another") from error


def find(kind: str, name: str) -> type[Component]:
    if name in installed(kind):
        plugin = loaded(kind, name)
        if not (isinstance(plugin, type) and issubclass(plugin, KINDS[kind])):
            raise RecokitError(f"the {kind} {name!r} is not a subclass of recokit.{KINDS[kind].__name__}")
        return plugin
    # An unpackaged class must be defined already: a name read from a model folder never triggers an import.
    defined = [plugin for plugin in _subclasses(KINDS[kind]) if plugin.__name__ == name]
    if not defined:
        raise RecokitError(
            f"there is no {kind} {name!r}: install or define it, or choose from {', '.join(installed(kind))}"
        )
    return defined[-1]


def name_of(plugin: Component) -> str:
    """The name under which `find` gives this plugin's class."""
    path = f"{type(plugin).__module__}:{type(plugin).__qualname__}"
    for name, point in installed(plugin.kind).items():
        if point.value == path or (point.attr == type(plugin).__name__ and point.load() is type(plugin)):
            return name
    return type(plugin).__name__


def _subclasses(base: type[Component]) -> Iterator[type[Component]]:
    for plugin in base.__subclasses__():
        yield plugin
        yield from _subclasses(plugin)
