"""Goes on from a trained model with newer sessions, and refuses a result that is worse."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import polars as pl

from recokit.data.attributes.values import overlaid
from recokit.data.batch import Batch
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.network.network import Network
from recokit.support.arrays import Ints, ranges
from recokit.training import gate
from recokit.training.assembly import Shop, indexed, logged_attributes, searching_exactly
from recokit.training.baselines import beside_baselines
from recokit.training.fitting import HISTORY, Fitted, absorbed, latest, network_of, validation_report
from recokit.training.validation import held_out_ranks, hold_out, popular_ranks


def fingerprints(sessions: Sessions) -> Ints:
    """[sessions]: a number for each, from its clicks and its start time or else its id, to know it again."""
    codes = np.array([crc32(item.encode(errors="replace")) for item in sessions.item_ids], np.int64)
    places = ranges(np.ones(len(sessions), np.int64), sessions.lengths)
    clicks = np.add.reduceat(codes[sessions.items] * (places * 0x9E3779B97F4A7C1 | 1), sessions.offsets[:-1])
    if sessions.times is None:
        marks = np.fromiter((crc32(name.encode()) for name in sessions.session_ids), np.int64, len(sessions))
    else:
        marks = (1000 * sessions.times[sessions.offsets[:-1]]).astype(np.int64)
    marks ^= clicks
    return marks


def warm_start(old: Fitted, first_clicks: int, sessions: Sessions, table: pl.DataFrame | None, force: bool) -> Fitted:
    """`old` is left as it is. Its rerankers carry over: they read scores and counts, never ids."""
    catalogue = old.pipeline.catalogue
    if table is not None and catalogue.attributes is None:
        raise RecokitError("the model was trained without item attributes: to use them, train without --from")
    logged = None if catalogue.attributes is None else logged_attributes(sessions)
    shop = Shop(catalogue.event_types, overlaid(table, overlaid(logged, catalogue.attributes)), catalogue.uses)
    newer = shop.batch(sessions)
    fresh, held = hold_out(newer, old.pipeline.recipe.training.validation)
    if not held.examples:
        raise RecokitError(f"{sessions.examples} new examples are too few to check a retrain on: wait for more")
    shop, network, past = _without_discontinued(old, first_clicks, newer, shop, table)
    new, network, history = absorbed(old.pipeline, network, shop, past, fresh, "new sessions")
    probe = gate.probe(held)
    before = held_out_ranks(searching_exactly(old.pipeline, network_of(old.pipeline)), probe)
    after = held_out_ranks(searching_exactly(new, network), probe)
    if not force:
        gate.check_warm_start(after, before, old.report)
    ranks = {"popularity": popular_ranks(new, probe), "previous model": before, "model": after}
    report = {
        "sessions": old.report["sessions"] + len(sessions),
        "examples": old.report["examples"] + sessions.examples,
        "curve": [],
        "validation": validation_report(beside_baselines(ranks, new.recipe, history, probe)),
    }
    uncut = past.then(newer.split(len(held))[0]).on(new.catalogue)
    new, network, history = absorbed(new, network, shop, uncut, held, "newest sessions")
    return Fitted(indexed(new, network, history), latest(history, HISTORY), report)


def _without_discontinued(
    old: Fitted, first_clicks: int, newer: Batch, shop: Shop, table: pl.DataFrame | None
) -> tuple[Shop, Network | None, Batch]:
    """An item leaves the model once it has had no click for as long as the model's first log was, or its history is."""
    catalogue, network = old.pipeline.catalogue, network_of(old.pipeline)
    history = replace(old.history, catalogue=catalogue)
    lately = latest(history.then(newer), max(min(first_clicks, HISTORY), len(newer["item"])))
    is_kept = np.isin(np.arange(catalogue.trained), lately["item"])
    is_kept[history["item"][-1]] = True  # so that there is still a network if the whole catalogue has changed
    rows = np.flatnonzero(is_kept)
    if shop.table is not None:  # it would come back as a new product, unless the shop still lists it
        gone = set(history.ids(np.flatnonzero(~is_kept).tolist())).difference([] if table is None else table["item_id"])
        shop = replace(shop, table=shop.table.filter(~pl.col("item_id").is_in(gone)))
    history = shop.adopt(history.only(is_kept[history["item"]]), history.ids(rows.tolist()))
    return shop, network and network.of_rows(rows, network.vectors[:0]), history
