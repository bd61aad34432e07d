"""The newest good model and rules, refreshed in the background."""

import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from recokit.adapters.running.health import Health
from recokit.data.items import ItemTable
from recokit.filters import Filters
from recokit.ranking.rules import Rules
from recokit.recommender import Recommender, load
from recokit.storage.versions import current_version

log = logging.getLogger("recokit")

MAX_K = 500
CHECK_SECONDS = 1.0
REREAD_SECONDS = 15.0  # for an item table in SQL, which cannot say that it changed, and for a model that was refused


@dataclass(frozen=True, eq=False)
class Stock:
    table: ItemTable | None
    rules: Rules | None


class Live:
    """Take `.model` and `.stock` once for each batch: either may be replaced at any moment, but never changed.

    A model given as a folder follows that folder. At first, an unreadable model or item table raises.
    """

    def __init__(self, model: Recommender | str | Path, filters: Filters) -> None:
        self.filters, self.health = filters, Health()
        self._items_stamp = self._stamp_items()
        self.stock = self._read_stock()
        self._folder = None if isinstance(model, Recommender) else Path(model)
        self.model = model if isinstance(model, Recommender) else load(model)
        self.model.warm_up()
        self._refused: object = None
        self._settling: object = None

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(CHECK_SECONDS):
                version = self.model.version
                self.refresh()
                if self.model.version != version:  # free the old model, and set the new one aside in its turn
                    gc.unfreeze()
                    gc.collect()
                    gc.freeze()

        thread = threading.Thread(target=watch, name="recokit-refresh", daemon=True)
        # A full collection would walk all of TensorFlow's objects, and hold up every answer meanwhile.
        gc.freeze()
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            gc.unfreeze()

    def refresh(self) -> None:
        for part, step in (("items", self._refresh_stock), ("model", self._refresh_model)):
            try:
                step()
            except Exception as error:  # whatever is wrong with the new copy, the old one can go on serving
                self.health.warn(part, f"keeping the last good copy: {error}")

    def _refresh_model(self) -> None:
        if self._folder is None:
            return
        version = current_version(self._folder)
        if version != self.model.version:
            # A refused version is tried again now and then: its files may still have been arriving.
            if self._refused == (attempt := (version, monotonic() // REREAD_SECONDS)):
                return
            self._refused = attempt
            model = load(self._folder)
            model.warm_up()
            self.model, self._refused = model, None
            log.info("Switched to model %s", model.version)
        self.health.clear("model")

    def _refresh_stock(self) -> None:
        stamp = self._stamp_items()
        if stamp == self._items_stamp:
            return
        # Half a file would often parse, and unblock what its other half blocks: wait until it has stopped changing.
        if self._items_file() and stamp != self._settling:
            self._settling = stamp
            return
        self._items_stamp = stamp
        self.stock = self._read_stock()
        self.health.clear("items")

    def _read_stock(self) -> Stock:
        table = self.filters.table()
        return Stock(table, self.filters.rules_from(table))

    def _items_file(self) -> Path | None:
        path = Path(str(self.filters.items))
        return path if path.is_file() else None

    def _stamp_items(self) -> object:
        """A value that changes when the item table should be read again."""
        if self.filters.items is None:
            return None
        if file := self._items_file():
            status = file.stat()
            return status.st_ctime_ns, status.st_mtime_ns, status.st_size
        return monotonic() // REREAD_SECONDS
