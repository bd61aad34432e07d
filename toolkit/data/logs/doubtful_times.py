"""What only a log's times taken together can tell: the order of day and month, and what small numbers mean."""

import time

import polars as pl

from recokit.data.epochs import DAY, SECOND
from recokit.data.time_forms import format_of
from recokit.errors import RecokitError

_SPREADSHEET_DAYS = (30_000 * SECOND, 60_000 * SECOND)  # 1982 to 2064, had they been taken for seconds
_YEAR_1973 = 10**8 * SECOND
_YEAR_1985 = 5 * 10**8 * SECOND
_AHEAD = 30 * DAY  # of this machine's clock, which may be wrong too


def refuse_spreadsheet_days(times: pl.Series, log_name: str, example: str) -> None:
    """`example` is one of the times as it was written."""
    if times.is_between(*_SPREADSHEET_DAYS).sum() > 0.99 * times.count():
        raise RecokitError(
            f"{log_name}: a time such as {example} could be a spreadsheet's date or a count of seconds; "
            "give --time-format spreadsheet or --time-format epoch"
        )


def without_impossible(times: pl.Series) -> pl.Series:
    """Among real dates, 1970-01-01 stands for a time that nobody recorded, and one in the future for a wrong clock."""
    is_real = times.is_between(_YEAR_1985, time.time_ns() + _AHEAD)
    if times.count() > is_real.sum() >= times.count() / 2:
        return times.set((~is_real & ~times.is_between(_YEAR_1973, _YEAR_1985)).fill_null(False), None)
    return times


def is_month_first(
    day_first: pl.Series, month_first: pl.Series, before: bool | None, log_name: str, example: str
) -> bool | None:
    """Which reading fits every time. Where both do, the answer from `before` stands."""
    only_day_first = (day_first.is_not_null() & month_first.is_null()).any()
    only_month_first = (month_first.is_not_null() & day_first.is_null()).any()
    if only_day_first != only_month_first:
        return only_month_first
    if day_first.equals(month_first) or (before is not None and not only_day_first):
        return before
    raise RecokitError(
        f"{log_name}: a date such as {example!r} could be day-first or month-first; "
        f"give --time-format {format_of(example, month_first=False)!r} "
        f"or --time-format {format_of(example, month_first=True)!r}"
    )
