"""What only a log's times taken together can tell: the order of day and month, and what small numbers mean."""

import polars as pl

from recokit.data.times import SECOND, format_of
from recokit.errors import RecokitError

_SPREADSHEET_DAYS = (30_000 * SECOND, 60_000 * SECOND)  # 1982 to 2064, had they been taken for seconds
_YEAR_1973 = 10**8 * SECOND
_YEAR_1985 = 5 * 10**8 * SECOND


def settled(day_first: pl.Series, month_first: pl.Series, log_name: str, example: str) -> pl.Series:
    """The one reading that fits every time. `example` is one of them as it was written."""
    times = _day_or_month_first(day_first, month_first, log_name, example)
    if times.is_between(*_SPREADSHEET_DAYS).sum() > 0.99 * times.count():
        raise RecokitError(
            f"{log_name}: a time such as {example} could be a spreadsheet's date or a count of seconds; "
            "give --time-format spreadsheet or --time-format epoch"
        )
    # Among real dates, a 0 or a 1970-01-01 stands for a time that nobody recorded.
    early = times < _YEAR_1973
    if early.any() and (times > _YEAR_1985).sum() >= times.count() / 2:
        return times.set(early.fill_null(False), None)
    return times


def _day_or_month_first(day_first: pl.Series, month_first: pl.Series, log_name: str, example: str) -> pl.Series:
    only_day_first = (day_first.is_not_null() & month_first.is_null()).any()
    only_month_first = (month_first.is_not_null() & day_first.is_null()).any()
    if only_day_first != only_month_first:
        return day_first if only_day_first else month_first
    if day_first.equals(month_first):
        return day_first
    raise RecokitError(
        f"{log_name}: a date such as {example!r} could be day-first or month-first; "
        f"give --time-format {format_of(example, month_first=False)!r} "
        f"or --time-format {format_of(example, month_first=True)!r}"
    )
