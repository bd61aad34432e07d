"""An engine with a topic of two partitions that is no more than a list."""

import json

import sqlalchemy as sa
from serving import NOON, as_event, pairs

from recokit.adapters.engine import Engine, Read
from recokit.adapters.records.clicks import Record, Source
from recokit.adapters.running.upkeep import Upkeep
from recokit.adapters.state.store import Position, State
from recokit.adapters.state.tables import journal, sessions
from recokit.filters import Filters

MINUTE = 60


class Feed:
    """Unless it is told otherwise, it learns nothing and excludes nothing, like `model.recommend`."""

    def __init__(self, model, url="sqlite://", group="g", **settings):
        self.engine = Engine(model, **{"k": 5, "learn": False, "filters": Filters("none")} | settings)
        self.state = State(url, group)
        self.state.start_at("t", {0: 0, 1: 0})

    def read(self, clicks, partition=0):
        """Each click is (session, item or None to erase, seconds after noon if any, type if any)."""
        start = self.state.positions("t")[partition]
        records = []
        for offset, (session, item, *more) in enumerate(clicks, start.next_offset):
            value = json.dumps({"session_id": session, **as_event(item, *more)}).encode()
            records.append(Record(Source("t", partition, offset), NOON - 0.5, session.encode(), item and value))
        return {partition: Read(records, start, Position(start.next_offset + len(records)))}

    def process(self, reads):
        batches = []
        self.engine.process(self.state, "t", reads, batches.append)
        self.messages = [json.loads(answer) for _, answer in batches[0].answers]
        return [pairs(message) for message in self.messages]

    def __call__(self, clicks, partition=0):
        return self.process(self.read(clicks, partition))

    def items(self, session):
        return [click.item_id for click in self.state.session(session)]

    def stored(self):
        return {key.decode() for key in self._all(sa.select(sessions.c.session_id))}

    def journaled(self):
        return [item.decode() for item in self._all(sa.select(journal.c.item_id).order_by(journal.c.number))]

    def purge(self, ends=None):
        """The sessions that are left. By default no record is waiting."""
        positions = self.state.positions("t")
        self.engine.purge(self.state, positions, ends or {key: each.next_offset for key, each in positions.items()})
        return self.stored()

    def tidy(self):
        Upkeep().tidy(self.state, self.engine.reading.keep_seconds)

    def metric(self, name, **labels):
        return self.engine.metrics.registry.get_sample_value(f"recokit_{name}_total", labels)

    def _all(self, query):
        with self.state.engine.connect() as connection:
            return connection.scalars(query).all()
