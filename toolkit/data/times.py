"""Times as people write them. A log's times are nanoseconds since 1970 until its clicks are in order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from numbers import Real
from statistics import median_low

import polars as pl

from recokit.data.ids import MISSING
from recokit.errors import RecokitError

SECOND = 10**9
DAY = 86_400 * SECOND
_LATEST = 9 * 10**18  # the year 2255, just short of what 64 bits hold
# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so no real time is in doubt.
_EPOCH_LIMIT = 10**11
_TICKS_PER_SECOND = (1, 10**3, 10**6)
_PLAIN_EPOCH = re.compile(r"(?:1[0-8][0-9]{8,17}|[0-9]{1,7})(?:\.[0-9]+)?")  # these cannot be dates such as 20240301
_LONGEST_TIME = 100  # characters

# A text time is a date, a clock and a zone, each {pattern: format}. {0} and {1} are day and month, in either order.
_DATES = {
    **{rf"\d{{4}}[{mark}]\d\d?[{mark}]\d\d?": f"%Y{mark}%m{mark}%d" for mark in "-/. "},
    **{rf"\d\d?[{mark}]\d\d?[{mark}]\d{{4}}": f"{{0}}{mark}{{1}}{mark}%Y" for mark in "-/."},
    **{rf"\d\d?[{mark}][A-Za-z]{{3,9}}[{mark}]\d{{4}}": f"%d{mark}%B{mark}%Y" for mark in "-/ "},
    r"[A-Za-z]{3,9} \d\d?, \d{4}": "%B %d, %Y",
    r"\d{8}": "%Y%m%d",
}
_CLOCKS = {"": "", r"T\d{6}": "T%H%M%S"} | {
    rf"{gap}\d\d?:\d\d{seconds}{half}": f"{gap}{hour}:%M{seconds_format}{half_format}"
    for gap in ("T", " ", ", ", ":")
    for seconds, seconds_format in {"": "", r":\d\d": ":%S", r":\d\d\.\d+": ":%S%.f"}.items()
    for half, hour, half_format in (("", "%H", ""), (" [AaPp][Mm]", "%I", " %p"))
}
_ZONES = {"": "", "Z": "Z", " UTC": " UTC", " GMT": " GMT"} | {
    rf"{gap}[+-]\d\d(?::?\d\d)?": f"{gap}%#z" for gap in ("", " ")
}
_PARTS = (_DATES, _CLOCKS, _ZONES)
_TEXT_TIME = "^" + "".join(f"({'|'.join(part)})" for part in _PARTS) + "$"
_COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their number of digits


def epoch_seconds(number: float) -> float:
    """An epoch time in seconds, milliseconds, microseconds or nanoseconds, as seconds.

    >>> epoch_seconds(1_700_000_000_500)
    1700000000.5
    """
    return number / _ticks_per_second(number)


def as_seconds(value: object, time_format: str | None = None) -> float | None:
    """One time, read as a log's are, in seconds since 1970. None if it is missing.

    >>> as_seconds("2023-11-14 22:13:20 UTC")
    1700000000.0
    """
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if value is None or (isinstance(value, str) and value.strip() in MISSING):
        return None
    if isinstance(value, bool) or not isinstance(value, str | Real | date):
        raise RecokitError(f"a {type(value).__name__} is not a time: give an epoch time or ISO 8601")
    text = str(value).strip()
    seconds = _plain_seconds(text) if time_format is None else None
    if seconds is None and len(text) <= _LONGEST_TIME:
        seconds = _column_seconds(text, time_format)
    if seconds is None:
        raise RecokitError(f"cannot read the time {text[:40]!a}: give an epoch time or ISO 8601")
    return seconds


def _plain_seconds(text: str) -> float | None:
    """The two commonest forms, without the cost of a column."""
    if _PLAIN_EPOCH.fullmatch(text):
        return epoch_seconds(float(text))
    if text[4:5] == "-":
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            return seconds if -_LATEST // 4 <= seconds * SECOND <= _LATEST else None
    return None


@lru_cache(maxsize=1024)
def _column_seconds(text: str, time_format: str | None) -> float | None:
    column = pl.Series([text.encode(errors="replace").decode()])
    readings = {times[0] for times in both_readings(column, time_format)} - {None}
    if len(readings) > 1:
        raise RecokitError(f"{text!a} could be day-first or month-first: give ISO 8601, or train with --time-format")
    if not readings and time_format is not None:  # the format was that of the training log
        return _plain_seconds(text) or _column_seconds(text, None)
    return readings.pop() // 1000 / 1e6 if readings else None


def _ticks_per_second(number: float) -> int:
    return next((ticks for ticks in _TICKS_PER_SECOND if abs(number) < _EPOCH_LIMIT * ticks), SECOND)


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    """One time from the columns that it is spread over, such as a date and a clock."""
    if len(parts) == 1:
        return parts[0]
    texts = [part.cast(pl.String).str.strip_chars().str.strip_suffix(".0") for part in parts]
    # A `time` beside a `date` may be the whole time already.
    if len(parts) == 2 and not texts[1].str.contains(r"^\d\d?:\d\d").any() and texts[1].str.len_bytes().ge(9).any():
        return parts[1]
    texts[0] = texts[0].str.replace(r" 00:00:00(\.0+)?$", "")
    return pl.select(pl.concat_str(texts, separator=" ")).to_series()


def both_readings(values: pl.Series, time_format: str | None) -> tuple[pl.Series, pl.Series]:
    """The times if a date such as 01/02/2024 is day-first, and if it is month-first. Null where a value is no time.

    A time without a zone is taken as UTC, whatever the machine's own zone.
    """
    if values.dtype in (pl.Datetime, pl.Date):
        times = _in_range(values.dt.epoch("us"), 1000)
    elif time_format is not None and time_format not in ("epoch", "spreadsheet"):
        times = _formatted(values.cast(pl.String).str.strip_chars(), time_format)
    elif values.dtype.is_integer() or values.dtype.is_float():
        times = _from_numbers(values, time_format)
    else:
        text = values.cast(pl.String)
        times = _from_numbers(text, time_format)
        if times.count() < text.count():
            twofold = text.str.contains(r"^\s*\d\d?[-/.]\d").any()
            day_first = _from_text(text, times, time_format, month_first=False)
            return day_first, _from_text(text, times, time_format, month_first=True) if twofold else day_first
    return times, times


def _from_text(text: pl.Series, times: pl.Series, time_format: str | None, month_first: bool) -> pl.Series:
    """Fill in the `times` that were not plain numbers."""
    if not times.count() and (form := _form_of(text.drop_nulls()[0], month_first)):
        times = _formatted(text, form[1])  # as a rule, every time is written like the first
    pending = (times.is_null() & text.is_not_null()).arg_true()
    if not len(pending):
        return times
    return times.clone().scatter(pending, _from_mixed(text.gather(pending).str.strip_chars(), time_format, month_first))


def format_of(value: str, *, month_first: bool) -> str:
    """The --time-format that reads this value."""
    form = _form_of(value.strip(), month_first)
    return form[1] if form else "%m/%d/%Y" if month_first else "%d/%m/%Y"


def _form_of(value: str, month_first: bool) -> tuple[str, str] | None:
    """(the pattern of times written like this one, their format)"""
    match = re.match(_TEXT_TIME, value)
    if match is None:
        return None
    forms = [
        next(form for form in part.items() if re.fullmatch(form[0], written))
        for part, written in zip(_PARTS, match.groups(), strict=True)
    ]
    patterns, formats = zip(*forms, strict=True)
    return f"^{''.join(patterns)}$", "".join(formats).format(*(("%m", "%d") if month_first else ("%d", "%m")))


def _from_mixed(text: pl.Series, time_format: str | None, month_first: bool) -> pl.Series:
    """One pass for each way of writing a time that occurs."""
    times = _from_numbers(text.str.replace(r"^(\d{5,}),(\d+)$", "${1}.${2}"), time_format)
    pending = text.str.contains(_TEXT_TIME).fill_null(False) & times.is_null()
    while pending.any() and (form := _form_of(text.filter(pending)[0], month_first)):
        alike = pending & text.str.contains(form[0])
        times = times.scatter(alike.arg_true(), _formatted(text.filter(alike), form[1]))
        pending &= ~alike
    return times


def _formatted(text: pl.Series, time_format: str) -> pl.Series:
    try:
        times = text.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        raise RecokitError(f"--time-format {time_format!r} is not a format like '%d/%m/%Y %H:%M:%S'") from None
    return _in_range(times.dt.epoch("us"), 1000)


def _from_numbers(values: pl.Series, time_format: str | None) -> pl.Series:
    numbers = values.cast(pl.Int64, strict=False)
    if values.dtype.is_float() or numbers.null_count() > values.null_count():
        floats = values.cast(pl.Float64, strict=False).fill_nan(None)
        numbers = numbers if (floats == numbers).sum() == floats.count() else floats
    if not numbers.count():
        return numbers.cast(pl.Int64)
    if time_format == "spreadsheet":
        return _in_range(((numbers - 25_569) * 86_400e3).round(), 10**6)  # days since 30 December 1899
    if time_format is None and (compact := _from_compact(numbers)) is not None:
        return compact
    size = numbers.abs()
    coarsest, finest = _ticks_per_second(size.min()), _ticks_per_second(size.max())  # type: ignore[arg-type]
    times = _in_range(numbers, SECOND // finest)
    for ticks in reversed(_TICKS_PER_SECOND):
        if coarsest <= ticks < finest:  # the log mixes units
            times = _in_range(numbers, SECOND // ticks).zip_with((size < _EPOCH_LIMIT * ticks).fill_null(False), times)
    return times


def _from_compact(numbers: pl.Series) -> pl.Series | None:
    """20240301 and 20240301100000 are dates, and as epoch times would be from the 1970s or the 27th century."""
    middle = f"{median_low(numbers.drop_nulls().head(99)):.0f}"
    if len(middle) not in _COMPACT_FORMATS or not re.match(r"(199|20\d)\d(0[1-9]|1[0-2])[0-3]\d", middle):
        return None
    return _formatted(numbers.cast(pl.Int64, strict=False).cast(pl.String), _COMPACT_FORMATS[len(middle)])


def _in_range(numbers: pl.Series, tick: int) -> pl.Series:
    """Ticks of so many nanoseconds. Placeholders such as the year 9999 become null, where they would overflow."""
    ticks, limit = pl.first(), _LATEST // tick
    valid: pl.Expr = pl.when(ticks.is_between(-limit // 4, limit)).then(ticks)
    if numbers.dtype.is_float() and tick >= 1000:
        valid, tick = (valid * (tick // 1000)).round(), 1000  # a float is good to the microsecond
    return numbers.to_frame().select(valid.cast(pl.Int64) * tick).to_series()
