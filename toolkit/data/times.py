"""Times as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from numbers import Real

from recokit.data.epochs import LATEST, SECOND, epoch_seconds
from recokit.data.ids import MISSING
from recokit.data.time_forms import COMPACT_FORMATS, form_of
from recokit.errors import RecokitError

_PLAIN_EPOCH = re.compile(r"(?:1[0-8][0-9]{8,17}|[0-9]{1,7})(?:\.[0-9]+)?")  # these cannot be dates such as 20240301
_RECENT = (10**9, 19 * 10**8)  # in seconds, 2001 to 2030
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_LONGEST_TIME = 100  # characters


def as_seconds(value: object, time_format: str | None = None, month_first: bool | None = None) -> float | None:
    """One time, read as a log's are, in seconds since 1970. None if it is missing.

    >>> as_seconds("2023-11-14 22:13:20 UTC")
    1700000000.0
    """
    if type(value) is int and _RECENT[0] <= value < _RECENT[1]:
        return float(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if value is None or (isinstance(value, str) and value.strip() in MISSING):
        return None
    if isinstance(value, bool) or not isinstance(value, str | Real | date):
        raise RecokitError(f"a {type(value).__name__} is not a time: give an epoch time or ISO 8601")
    text = str(value).strip()
    seconds = _plain_seconds(text) if time_format is None else None
    if seconds is None and len(text) <= _LONGEST_TIME:
        seconds = _written_seconds(text, time_format, month_first)
    if seconds is None:
        raise RecokitError(f"cannot read the time {text[:40]!a}: give an epoch time or ISO 8601")
    return seconds


def _plain_seconds(text: str) -> float | None:
    """The two commonest forms, without the cost of a column."""
    if _PLAIN_EPOCH.fullmatch(text):
        return epoch_seconds(float(text))
    if text[4:5] == "-":
        with suppress(ValueError):
            return _in_range(datetime.fromisoformat(text.removesuffix(" UTC")))
    return None


def _in_range(moment: datetime) -> float | None:
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds if -LATEST // 4 <= seconds * SECOND <= LATEST else None


@lru_cache(maxsize=64)
def _formats_of(shape: str) -> list[str]:
    """Day first and month first, for a time whose digits are written as zeros."""
    if shape.isdigit():
        return [COMPACT_FORMATS.get(len(shape), "")] * 2
    return [(form_of(shape, month_first) or ("", ""))[1] for month_first in (False, True)]


def _by_python(text: str, time_format: str) -> float | None:
    with suppress(ValueError, re.error):
        return _in_range(datetime.strptime(text, time_format.replace("%.f", ".%f").replace("%#z", "%z")))
    return None


@lru_cache(maxsize=1024)
def _written_seconds(text: str, time_format: str | None, month_first: bool | None) -> float | None:
    formats = [time_format] * 2 if time_format else _formats_of(text.translate(_DIGITS_TO_ZERO))
    by_day, by_month = (_by_python(text, each) for each in formats)
    if by_day is None and by_month is None:
        # A log's reader knows a few more forms, but takes a hundred times as long and is slow to import.
        from recokit.data.logs.time_columns import readings_of

        by_day, by_month = readings_of(text, time_format)
    if by_day is None and by_month is None and time_format is not None:  # that was the training log's format
        return _plain_seconds(text) or _written_seconds(text, None, month_first)
    if month_first is None and None not in (by_day, by_month) and by_day != by_month:
        raise RecokitError(f"{text!a} could be day-first or month-first: give ISO 8601, or train with --time-format")
    return by_month if by_day is None or (month_first and by_month is not None) else by_day
