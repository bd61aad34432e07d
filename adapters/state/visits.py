"""What is remembered of one session between its clicks."""

from hashlib import blake2b

import msgspec

from recokit.adapters.records.clicks import Click

MAX_OLDER_ITEMS = 1000


class Visit(msgspec.Struct, array_like=True):
    """A session's clicks since its last idle gap. It is stored as it stands, so add fields only at the end."""

    key: int  # names the visit to a learning model
    items: list[str] = []  # the latest clicks, oldest first
    times: list[float] = []  # beside items; they never decrease
    partitions: list[int] = []  # beside items
    older: list[str] = []  # the distinct items of earlier clicks, kept only to exclude them
    offered: list[str] = []  # the latest answer, for the live hit rate

    @classmethod
    def starting_with(cls, click: Click) -> "Visit":
        digest = blake2b(f"{click.time} {click.session}".encode(), digest_size=8).digest()
        return cls(int.from_bytes(digest, signed=True))

    def add(self, item: str, time: float, partition: int) -> list[str]:
        """Insert a click, and return the session up to and including it.

        A partition's order is the true order. Between partitions only time can tell, so a click that was
        overtaken by later ones from another partition goes in before them, and is not answered from them.
        """
        at = len(self.items)
        while at and self.partitions[at - 1] != partition and self.times[at - 1] > time:
            at -= 1
        self.items.insert(at, item)
        self.times.insert(at, max(time, self.times[at - 1]) if at else time)
        self.partitions.insert(at, partition)
        return self.older + self.items[: at + 1]

    def is_overtaken_by(self, seconds: float, click: Click) -> bool:
        """Whether the click, held up on another partition, is that much older than this whole visit."""
        return self.times[0] - click.time > seconds and click.source.partition not in self.partitions

    def trim(self, clicks: int, remember_older: bool) -> None:
        extra = len(self.items) - clicks
        if extra > 0:
            if remember_older:
                latest_first = dict.fromkeys(reversed(self.older + self.items[:extra]))
                self.older = list(latest_first)[:MAX_OLDER_ITEMS][::-1]
            del self.items[:extra], self.times[:extra], self.partitions[:extra]
