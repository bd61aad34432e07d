"""Counts of each item's visits that fade by the clock, from minutes for news to weeks for a shop."""

from typing import NamedTuple

import numpy as np

from recokit.counts.ledger import FIRST_ITEM, WINDOW, keep_line, line_of
from recokit.data.batch import LiveClicks
from recokit.support.arrays import NO_ROW, Floats, Ints
from recokit.support.kernels import kernel, step

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
HALF_LIVES = (14 * DAY, 2 * DAY, 4 * HOUR, 30 * MINUTE, 5 * MINUTE)  # the slowest first
SPANS = len(HALF_LIVES)
FADED = 60  # half-lives, after which a count is as good as zero
# An item's share over one span starts from its share over the slower one, which counts as this many clicks.
# So a quiet shop's few latest clicks cannot outvote its week.
TRUST = 1000.0
LONE_VISIT = 1.0  # is taken off the count over every span but the slowest, so that one visitor makes no trend
LN_2 = float(np.log(2))

# Columns of the items' ledger, after its own. The clock counts seconds from the first training click.
VISITS, BORN, LAST_SEEN, COUNTS = range(1, 5)
ITEM_COLUMNS = COUNTS + SPANS
NOW, TOTALS = 0, 1  # columns of `Fading.moments`


class Fading(NamedTuple):
    """`moments` and `leaders` have a line for each moment of the ledger's window."""

    items: Floats  # a ledger of ITEM_COLUMNS
    moments: Floats  # [WINDOW, 1 + SPANS]: the clock, and the counts of all items together
    leaders: Ints  # [WINDOW, some]: the items that are most popular now, in no order, or NO_ROW


@kernel
def count_training(fading: Fading, items: Ints, clock: Floats) -> None:
    """`items` holds each visit's first click on an item."""
    for click, item in enumerate(items):
        _advance(fading.moments, 0, 0, clock[click])
        _count(fading, 0, FIRST_ITEM + item)


@kernel
def count_live(fading: Fading, clicks: LiveClicks, clock: Floats) -> None:
    for click, item in enumerate(clicks.items):
        learned = clicks.first + click + 1
        before, moment, line = (learned - 1) % WINDOW, learned % WINDOW, FIRST_ITEM + item
        _advance(fading.moments, before, moment, clock[click])
        fading.leaders[moment] = fading.leaders[before]
        if clicks.repeats[click]:
            continue
        keep_line(fading.items, item, learned)
        if fading.items[line, VISITS] == 0:  # not counted, so that one visitor alone cannot bring an item into answers
            fading.items[line, VISITS], fading.items[line, BORN] = 1, clock[click]
            fading.items[line, LAST_SEEN] = clock[click]
        else:
            _count(fading, moment, line)
            _challenge(fading, learned, item)


@step
def shares(fading: Fading, row: int, learned: int, out: Floats) -> float:
    """Fill `out` with the item's share of all clicks over each span, and return the fastest."""
    line, moment = line_of(fading.items, row, learned), learned % WINDOW
    idle, share = fading.moments[moment, NOW] - fading.items[line, LAST_SEEN], 0.0
    for span in range(SPANS):
        count, ignored = fading.items[line, COUNTS + span], LONE_VISIT if span else 0.0
        # Fading takes at least this much away, which settles most counts without an exponential.
        if count > ignored * (1 + LN_2 * idle / HALF_LIVES[span]):
            count *= _fade(idle, span)
            count = max(count - ignored, 0)
        else:
            count = 0.0
        share = (count + TRUST * share) / (fading.moments[moment, TOTALS + span] + TRUST)
        out[span] = share
    return share


@kernel
def shares_after_training(fading: Fading, items: int) -> Floats:
    """[items]: each one's share over the fastest span, before any live click."""
    found, scratch = np.zeros(items), np.zeros(SPANS)
    for row in range(items):
        found[row] = shares(fading, row, 0, scratch)
    return found


@step
def _fade(seconds: float, span: int) -> float:
    halvings = seconds / HALF_LIVES[span]
    return 0.0 if halvings > FADED else np.exp2(np.float32(-halvings))


@step
def _advance(moments: Floats, before: int, moment: int, now: float) -> None:
    pause = now - moments[before, NOW]
    moments[moment, NOW] = now
    for span in range(SPANS):
        moments[moment, TOTALS + span] = moments[before, TOTALS + span] * np.exp2(-pause / HALF_LIVES[span])


@step
def _count(fading: Fading, moment: int, line: int) -> None:
    items, now = fading.items, fading.moments[moment, NOW]
    for span in range(SPANS):
        items[line, COUNTS + span] = 1 + items[line, COUNTS + span] * _fade(now - items[line, LAST_SEEN], span)
        fading.moments[moment, TOTALS + span] += 1
    if items[line, VISITS] == 0:
        items[line, BORN] = now
    items[line, VISITS] += 1
    items[line, LAST_SEEN] = now


@kernel
def _challenge(fading: Fading, learned: int, item: int) -> None:
    """The item takes the place of the weakest leader, if it is more popular now."""
    leaders, scratch = fading.leaders[learned % WINDOW], np.zeros(SPANS)
    if item in leaders:
        return
    weakest, least = NO_ROW, shares(fading, item, learned, scratch)
    for place, leader in enumerate(leaders):
        share = shares(fading, leader, learned, scratch)
        if share < least:
            weakest, least = place, share
    if weakest != NO_ROW:
        leaders[weakest] = item
