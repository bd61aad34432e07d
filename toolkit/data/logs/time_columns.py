"""Columns of times, in whichever way they are written, as nanoseconds since 1970."""

import re
from collections.abc import Sequence
from statistics import median_low

import polars as pl

from recokit.data.epochs import EPOCH_LIMIT, LATEST, SECOND, TICKS_PER_SECOND, ticks_per_second
from recokit.data.time_forms import COMPACT_FORMATS, TEXT_TIME, form_of
from recokit.errors import RecokitError


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    """One time from the columns that it is spread over, such as a date and a clock."""
    if len(parts) == 1:
        return parts[0]
    texts = [part.cast(pl.String).str.strip_chars().str.strip_suffix(".0") for part in parts]
    texts[0] = texts[0].str.replace(r" 00:00:00(\.0+)?$", "")
    return pl.select(pl.concat_str(texts, separator=" ")).to_series()


def readings_of(text: str, time_format: str | None) -> list[float | None]:
    """`both_readings` of one value, in seconds."""
    column = pl.Series([text.encode(errors="replace").decode()])
    return [None if times[0] is None else times[0] // 1000 / 1e6 for times in both_readings(column, time_format)]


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
    if not times.count() and (form := form_of(text.drop_nulls()[0], month_first)):
        times = _formatted(text, form[1])  # as a rule, every time is written like the first
    pending = (times.is_null() & text.is_not_null()).arg_true()
    if not len(pending):
        return times
    return times.clone().scatter(pending, _from_mixed(text.gather(pending).str.strip_chars(), time_format, month_first))


def _from_mixed(text: pl.Series, time_format: str | None, month_first: bool) -> pl.Series:
    """One pass for each way of writing a time that occurs."""
    times = _from_numbers(text.str.replace(r"^(\d{5,}),(\d+)$", "${1}.${2}"), time_format)
    pending = text.str.contains(TEXT_TIME).fill_null(False) & times.is_null()
    while pending.any() and (form := form_of(text.filter(pending)[0], month_first)):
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
    coarsest, finest = ticks_per_second(size.min()), ticks_per_second(size.max())  # type: ignore[arg-type]
    times = _in_range(numbers, SECOND // finest)
    for ticks in reversed(TICKS_PER_SECOND):
        if coarsest <= ticks < finest:  # the log mixes units
            times = _in_range(numbers, SECOND // ticks).zip_with((size < EPOCH_LIMIT * ticks).fill_null(False), times)
    return times


def _from_compact(numbers: pl.Series) -> pl.Series | None:
    """20240301 and 20240301100000 are dates, and as epoch times would be from the 1970s or the 27th century."""
    middle = f"{median_low(numbers.drop_nulls().head(99)):.0f}"
    if len(middle) not in COMPACT_FORMATS or not re.match(r"(199|20\d)\d(0[1-9]|1[0-2])[0-3]\d", middle):
        return None
    return _formatted(numbers.cast(pl.Int64, strict=False).cast(pl.String), COMPACT_FORMATS[len(middle)])


def _in_range(numbers: pl.Series, tick: int) -> pl.Series:
    """Ticks of so many nanoseconds. Placeholders such as the year 9999 become null, where they would overflow."""
    ticks, limit = pl.first(), LATEST // tick
    valid: pl.Expr = pl.when(ticks.is_between(-limit // 4, limit)).then(ticks)
    if numbers.dtype.is_float() and tick >= 1000:
        valid, tick = (valid * (tick // 1000)).round(), 1000  # a float is good to the microsecond
    return numbers.to_frame().select(valid.cast(pl.Int64) * tick).to_series()
