"""The newest good model and rules, refreshed in the background."""

import gc
import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

from recokit.adapters.running.health import Health
from recokit.adapters.running.repeating import repeating
from recokit.adapters.running.stock import Stock as Stock
from recokit.adapters.running.stock import StockSource
from recokit.filters import Filters
from recokit.recommender import Recommender, load
from recokit.storage.versions import current_version

log = logging.getLogger("recokit")

MAX_K = 500
CHECK_SECONDS = 1.0
YOUNG_OBJECTS = 100_000  # between collections; more than a batch makes, so that most are freed without one
RETRY_SECONDS = 15.0  # for a model that was refused: its files may still have been arriving


class Live:
    """Take `.model` and `.stock` once for each batch: either may be replaced at any moment, unless `lock` is held.

    A model given as a folder follows that folder. At first, an unreadable model or item table raises.
    """

    def __init__(self, model: Recommender | str | Path, filters: Filters, goal: str | None = None) -> None:
        self.filters, self.goal, self.health, self.lock = filters, goal, Health(), threading.RLock()
        self.switch: Callable[[Recommender], None] = self.install  # how a newly loaded model comes into use
        self._source = StockSource(filters)
        self.stock = self._source.read()
        self._folder = None if isinstance(model, Recommender) else Path(model)
        self.model = self._made_ready(model.copy() if isinstance(model, Recommender) else load(model))
        self._refused: object = None

    def install(self, model: Recommender) -> None:
        with self.lock:
            self.model = model

    def unlearned(self) -> Recommender:
        """A copy of the model in use, without what that has learned live."""
        model = self.model.copy()
        model.forget()
        return model

    @contextmanager
    def refreshing(self, also: Callable[[], None] = lambda: None) -> Iterator[None]:
        frozen = weakref.ref(self.model)

        def refresh() -> None:
            nonlocal frozen
            self.refresh()
            also()
            if frozen() is not self.model:  # free the old model, and set the new one aside in its turn
                frozen = weakref.ref(self.model)
                gc.unfreeze()
                gc.collect()
                gc.freeze()

        # A full collection would walk all of the libraries' objects, and hold up every answer meanwhile.
        gc.freeze()
        thresholds = gc.get_threshold()
        gc.set_threshold(YOUNG_OBJECTS)
        try:
            with repeating(refresh, CHECK_SECONDS):
                yield
        finally:
            gc.set_threshold(*thresholds)
            gc.unfreeze()

    def refresh(self) -> None:
        for part, step in (("items", self._refresh_stock), ("model", self._refresh_model)):
            try:
                step()
            except Exception as error:  # whatever is wrong with the new copy, the old one can go on serving
                self.health.warn(part, f"keeping the last good copy: {error}".partition("\n")[0])

    def _refresh_model(self) -> None:
        if self._folder is None:
            return
        version = current_version(self._folder)
        if version != self.model.version:
            if self._refused == (attempt := (version, monotonic() // RETRY_SECONDS)):
                return
            self._refused = attempt
            self.switch(self._made_ready(load(self._folder)))
            self._refused = None
            log.info("Switched to model %s", self.model.version)
        self.health.clear("model")

    def _refresh_stock(self) -> None:
        if not self._source.has_changed():
            return
        stock, before = self._source.read(), self.stock
        if stock.has_shrunk_from(before):
            self._restock(self._source.blocking_too(before, stock))
            advice = "publish it whole, or restart if that is right"
            self.health.warn("items", f"held back, since it shrank from {before.size:,} to {stock.size:,}: {advice}")
        else:
            self._restock(stock)
            self.health.clear("items")

    def _restock(self, stock: Stock) -> None:
        model = self.model
        self._fit(model, stock)
        with self.lock:
            if self.model is not model:  # a failed batch has had it replaced meanwhile
                self._fit(self.model, stock)
            self.stock = stock

    def _made_ready(self, model: Recommender) -> Recommender:
        self._fit(model, self.stock)
        model.warm_up()
        return model

    def _fit(self, model: Recommender, stock: Stock) -> None:
        """Give the model the table's products. If the table, rules or goal do not suit it, raise before any change."""
        model.recommend([], rules=stock.rules, goal=self.goal)
        if stock.table:
            stock.table.check(model)
            model.update_items(stock.table)
            model.recommend([], rules=stock.rules)  # the rules work out their mask now, and not in a request
