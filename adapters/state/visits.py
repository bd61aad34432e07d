"""What is remembered of one session between its clicks."""

import secrets

import msgspec

from recokit.data.sessions import Click
from recokit.filters import SEEN_CLICKS
from recokit.ranking.answers import PURCHASES


class Visit(msgspec.Struct, array_like=True, gc=False):
    """A session's clicks since it began or was last cut. It is stored as it stands, so add fields only at the end."""

    key: int | None  # names the session to a learning model; None if it is outside the sample that is learned
    arrived: float = 0.0  # the wall clock at its latest click
    clicks: list[Click] = []  # the latest, oldest first
    times: list[float] = []  # beside clicks; they never decrease
    partitions: list[int] = []  # beside clicks
    older: list[Click] = []  # distinct earlier clicks, kept only to exclude their items
    offered: list[str] = []  # the latest answer, for the live hit rate
    offered_by: str = ""  # the version of the model that gave it

    def add(self, click: Click, time: float, partition: int) -> list[Click]:
        """Insert a click, and return the session up to and including it.

        A partition's order is the true order. Between partitions only time can tell, so a click that was
        overtaken by later ones from another partition goes in before them, and is not answered from them.
        """
        at = len(self.clicks)
        while at and self.partitions[at - 1] != partition and self.times[at - 1] > time:
            at -= 1
        self.clicks.insert(at, click)
        self.times.insert(at, max(time, self.times[at - 1]) if at else time)
        self.partitions.insert(at, partition)
        return self.older + self.clicks[: at + 1]

    def up_to(self, click: Click) -> list[Click] | None:
        """The session as it was at this click, if it has had it already. Only a timestamp can tell."""
        if click.timestamp is None or click not in self.clicks:
            return None
        return self.older + self.clicks[: self.clicks.index(click) + 1]

    def is_overtaken_by(self, seconds: float, time: float, partition: int) -> bool:
        """Whether a click, held up on another partition, is that much older than this whole visit."""
        return self.times[0] - time > seconds and partition not in self.partitions

    def trim(self, clicks: int, keep_seen: bool) -> None:
        """Keep that many clicks. Of earlier ones, keep what was bought, or all that was seen."""
        extra = len(self.clicks) - clicks
        if extra > 0:
            for item, kind, _ in self.clicks[:extra]:
                if (keep_seen or kind in PURCHASES) and (earlier := Click(item, kind)) not in self.older:
                    self.older.append(earlier)
            del self.older[:-SEEN_CLICKS], self.clicks[:extra], self.times[:extra], self.partitions[:extra]


def new_key() -> int:
    """It says nothing about its session, and fits a signed 64-bit column."""
    return secrets.randbits(63)


encode_visit = msgspec.msgpack.Encoder().encode
decode_visit = msgspec.msgpack.Decoder(Visit).decode
