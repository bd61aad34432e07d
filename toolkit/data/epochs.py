"""Times as numbers since 1970. A log's are nanoseconds until its clicks are in order."""

SECOND = 10**9
DAY = 86_400 * SECOND
LATEST = 9 * 10**18  # the year 2255, just short of what 64 bits hold
# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so no real time is in doubt.
EPOCH_LIMIT = 10**11
TICKS_PER_SECOND = (1, 10**3, 10**6)


def epoch_seconds(number: float) -> float:
    """An epoch time in seconds, milliseconds, microseconds or nanoseconds, as seconds.

    >>> epoch_seconds(1_700_000_000_500)
    1700000000.5
    """
    return number / ticks_per_second(number)


def ticks_per_second(number: float) -> int:
    return next((ticks for ticks in TICKS_PER_SECOND if abs(number) < EPOCH_LIMIT * ticks), SECOND)
