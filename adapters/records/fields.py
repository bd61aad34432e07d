"""Which field of a record is which. A dot in a name reaches into an object, or into each object of a list."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from recokit.data.names import STANDARD_NAMES, UNUSED, spread_over, usual

_DEEPEST, _LONGEST_PREFIX = 6, 100  # how far into a record usual names are looked for
_SCALARS = frozenset({str, int, float, bool, type(None)})

Names = tuple[tuple[str, str], ...]  # (role, name)


class Fields(NamedTuple):
    """A value may be spread over several fields, such as a date and a clock."""

    session: str | None
    visitor: str | None
    item: list[str]
    time: list[str]
    event: str | None
    time_is_guessed: bool  # neither a flag nor training named it


def value_at(value: Any, name: str) -> Any:
    """None if it is not there, and a list if a list lies on the way."""
    if isinstance(value, list):
        return [value_at(each, name) if isinstance(each, dict | Mapping) else None for each in value]
    found = value.get(name)
    if found is None and "." in name:
        outer, inner = name.split(".", 1)
        if isinstance(nested := value.get(outer), dict | list | Mapping):
            return value_at(nested, inner)
    return found


def names_in(event: Mapping[str, Any]) -> tuple[str, ...]:
    if _SCALARS.issuperset(map(type, event.values())):
        return tuple(event)
    return tuple(dict.fromkeys(_nested_names(event, "", _DEEPEST)))


def _nested_names(event: Mapping[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for key, value in event.items():
        name = f"{prefix}{key}"
        objects = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict | Mapping)]
        if not objects:
            yield name
        elif depth and len(name) < _LONGEST_PREFIX:
            for each in objects:
                yield from _nested_names(each, f"{name}.", depth - 1)


@lru_cache(maxsize=128)
def fields_among(names: tuple[str, ...], flags: Names, trained: Names) -> Fields:
    """Each role goes by its flag, or else by the training log's name, the standard name or a usual one."""
    given, learned = dict(flags), dict(trained)
    names = tuple(map(str, names))

    def find(role: str) -> list[str]:
        if role in given:
            return [] if given[role] == UNUSED else spread_over(names, given[role]) or [given[role]]
        if learned.get(role) == UNUSED:
            return []
        if role in learned and (found := spread_over(names, learned[role])):
            return found
        if STANDARD_NAMES.get(role) in names:
            return [STANDARD_NAMES[role]]
        found = usual([name for name in names if name not in given.values()], role)
        return [] if role == "item" and len(found) > 1 else found[:1]

    session, visitor = find("session"), find("visitor")
    owners = _owners(given, learned) or {"session" if session else "visitor"}
    if owners == {"visitor"} and session and "visitor" not in given and not spread_over(names, learned["visitor"]):
        owners = {"session"}  # these records are not like the training log's
    if "visitor" not in owners or ("session" in owners and not session):
        visitor = []
    if "session" not in owners and visitor:
        session = []
    elif not session:  # the record is bad, and its reason should name the field
        session = [learned.get("session", STANDARD_NAMES["session"])]
    time = find("time")
    named_times = ",".join(each.get("time", "") for each in (given, learned, STANDARD_NAMES))
    return Fields(
        session=next(iter(session), None),
        visitor=next(iter(visitor), None),
        item=find("item") or [learned.get("item", STANDARD_NAMES["item"])],
        time=time,
        event=next(iter(find("event")), None),
        time_is_guessed=bool(time) and not spread_over(named_times.split(","), ",".join(time)),
    )


def _owners(given: Mapping[str, str], learned: Mapping[str, str]) -> set[str]:
    """Which of the session and the visitor tell one session from another."""
    flagged, trained = (
        {role for role in ("session", "visitor") if each.get(role, UNUSED) != UNUSED} for each in (given, learned)
    )
    return trained if not flagged or (flagged == {"session"} and "session" in trained) else flagged
