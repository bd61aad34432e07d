"""What makes two ids the same. Ids are text: 7, 7.0 and " 7" are one item, and "007" is another."""

import re
import unicodedata
from collections.abc import Container, Iterable
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from uuid import UUID

from recokit.errors import RecokitError

# What databases, pandas, R, spreadsheets, JavaScript and analytics tools write where there is no value.
_PLACEHOLDERS = "null|(null)|<null>|none|(none)|nil|n/a|#n/a|(not set)|not set|undefined|unknown|#value!|#ref!"
_EXACT_PLACEHOLDERS = r"|-|NA|<NA>|nan|NaN|NAN|NaT|\N|[object Object]|__HIVE_DEFAULT_PARTITION__"


def _in_any_case(words: str) -> frozenset[str]:
    return frozenset(spelling for word in words.split("|") for spelling in (word, word.upper(), word.title()))


MISSING = _in_any_case(_PLACEHOLDERS).union(_EXACT_PLACEHOLDERS.split("|"), [str(UUID(int=0))])
NOBODY = _in_any_case("anonymous|anon|guest|-1")  # a visitor who has not signed in
WITHIN = "/"
AROUND_LIST, AROUND_ENTRY = "[]{} ", "'\" \n"

WHOLE = r"^(-?(?:0|[1-9][0-9]*))\.0+$"  # pandas writes 7 as 7.0 in a column with gaps
SHORTENED = r"^[1-9](?:\.[0-9]+)?e\+(?:0[5-9]|1[0-4])$"  # R writes 200000 as 2e+05, which is exact up to 15 digits
DECIMAL = r"^[0-9]+\.[0-9]*[1-9][0-9]*$"  # beside an id such as 7.5, 7.0 is a name as well
_NUMBER = re.compile(f"{WHOLE}|{SHORTENED}")
EXACT_FLOATS = 2**53  # above it, several whole numbers share one float


def as_id(value: object, known: Container[str] = ()) -> str:
    """One id, cleaned as a log's are. One that is `known` stays as it is, since 7.0 can be a name."""
    if isinstance(value, str):
        return str(value) if value in known else _clean(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(int(value))
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        if float(value).is_integer() and abs(float(value)) <= EXACT_FLOATS:
            return str(int(float(value)))
        raise RecokitError(f"{value} is not an id: give text or a whole number")
    raise RecokitError(f"a {type(value).__name__} is not an id: give text or a whole number")


def _clean(text: str) -> str:
    text = text.strip()
    if _NUMBER.match(text) and (number := Decimal(text)) == number.to_integral_value():
        return f"{number.to_integral_value():f}"
    return text


def listed(values: Iterable[object], argument: str) -> Iterable[object]:
    # A string is iterable too, and would be read as one id a letter.
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise RecokitError(f"{argument} must be a list of item ids, such as [{values!r}]")
    return values


def as_ids(values: Iterable[object], argument: str, known: Container[str] = ()) -> list[str]:
    return [as_id(value, known) for value in listed(values, argument)]


def spellings(values: Iterable[object], argument: str) -> frozenset[str]:
    """Ids both as written and cleaned, for a rule that is made before it meets a model."""
    given = list(listed(values, argument))
    return frozenset(as_ids(given, argument)).union(value for value in given if isinstance(value, str))


def split_ids(text: str, separator: str) -> list[str]:
    """The ids that one cell lists, with or without brackets and quotation marks.

    >>> split_ids("['a', 'b, c']", ",")
    ['a', 'b, c']
    """
    return [each.strip(AROUND_ENTRY) for each in re.findall(entry_pattern(separator), text.strip(AROUND_LIST))]


def entry_pattern(separator: str) -> str:
    marks = "".join(f"\\U{ord(mark):08x}" for mark in separator)  # an escape that Python and Polars read alike
    return rf"""\s*'[^']*'|\s*"[^"]*"|[^{marks}]+"""


def session_key(visitor: str, session: str) -> str:
    """For a session id that is unique only within its visitor."""
    return f"{visitor}{WITHIN}{session}"


@lru_cache(maxsize=1024)
def label(text: str) -> str:
    """Unlike ids, event types and categories are words: 'View' and 'view' are one."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()


def as_event_type(value: object) -> str | None:
    text = "" if value is None else as_id(value)
    return None if text in MISSING else label(text)
