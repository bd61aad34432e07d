"""Times as seconds since 1970."""


def epoch_seconds(number: float) -> float:
    """An epoch time in seconds, milliseconds, microseconds or nanoseconds, as seconds.

    >>> epoch_seconds(1_700_000_000_500)
    1700000000.5
    """
    return number / _ticks_per_second(number)


def _ticks_per_second(number: float) -> int:
    # 1e11 is the year 5138 in seconds and 1973 in milliseconds, so no real time is in doubt.
    return next((ticks for ticks in (1, 10**3, 10**6) if abs(number) < 1e11 * ticks), 10**9)
