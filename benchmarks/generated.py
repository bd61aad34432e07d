"""Generated click logs of any size, with popular items, topics and repeats."""

import numpy as np

from recokit import Sessions
from recokit.support.arrays import offsets_of

TOPIC = 50  # items


def generated_log(clicks, items, seed=0):
    """A session keeps to one topic, apart from a tenth of its clicks, and a sixth of clicks repeat the last one."""
    rng = np.random.default_rng(seed)
    lengths = 1 + rng.geometric(0.3, clicks // 4)
    offsets = offsets_of(lengths[np.cumsum(lengths) <= clicks])
    size, topics = offsets[-1], items // TOPIC
    topic = np.repeat((topics * rng.random(len(offsets) - 1) ** 2).astype(np.int32), np.diff(offsets))
    topic = np.where(rng.random(size) < 0.1, rng.integers(topics, size=size, dtype=np.int32), topic)
    rows = topic * TOPIC + (TOPIC * rng.random(size) ** 1.5).astype(np.int32)
    repeats = rng.random(size) < 1 / 6
    repeats[offsets[:-1]] = False
    rows[repeats] = np.roll(rows, 1)[repeats]
    return Sessions.from_arrays([f"item-{row}" for row in range(items)], rows, offsets)
