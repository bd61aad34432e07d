"""Models and item tables that change while the engine runs."""

import sqlite3
import time
from contextlib import closing

import pytest
from feed import Feed
from serving import ITEMS, small_model

import recokit
from recokit.adapters.running import reload
from recokit.adapters.running import stock as stock_module
from recokit.filters import Filters

pytest_plugins = ["serving_fixtures"]


def test_a_damaged_model_is_refused_until_its_files_are_whole(knn, tmp_path, monkeypatch):
    feed = Feed(tmp_path / "model")
    live = feed.engine.live
    live.health.ready = True
    small_model(seed=1).save(tmp_path / "model")
    newer = recokit.load(tmp_path / "model")
    file = max((tmp_path / "model/versions" / newer.version).rglob("*.*"), key=lambda path: path.stat().st_size)
    whole = file.read_bytes()
    file.write_bytes(whole[:-9])
    live.refresh()
    assert (live.health.status, list(live.health.problems)) == ("degraded", ["model"])
    assert feed([("s", "i1")]) == [knn.recommend(["i1"], 5)]
    file.write_bytes(whole)
    monkeypatch.setattr(reload, "RETRY_SECONDS", 1e-6)
    live.refresh()
    assert live.health.status == "ok"
    assert feed([("s", "i2")]) == [newer.recommend(["i1", "i2"], 5)]


def test_the_item_table_is_read_again_and_its_last_good_copy_stays(knn, tmp_path):
    table = tmp_path / "items.csv"

    def stock(sold_out):
        table.write_text("item_id,available\n" + "".join(f"i{n},{f'i{n}' != sold_out}\n" for n in range(60)))

    def best():
        for _ in range(2):  # a file is read once it has stood still between two checks
            feed.engine.live.refresh()
        return feed([(str(time.monotonic_ns()), "i1")])[0][0][0]

    with pytest.raises((recokit.RecokitError, OSError)):
        Feed(knn, filters=Filters("none", items=str(table)))
    first, second = (item for item, _ in knn.recommend(["i1"], 2))
    stock(sold_out=None)
    feed = Feed(knn, filters=Filters("none", items=str(table)))
    assert best() == first
    stock(sold_out=first)
    assert best() == second
    table.unlink()
    assert best() == second and "items" in feed.engine.live.health.problems
    stock(sold_out=None)
    assert best() == first and not feed.engine.live.health.problems


def test_an_item_table_in_sql_is_read_again(knn, tmp_path, monkeypatch):
    monkeypatch.setattr(stock_module, "REREAD_SECONDS", 1e-6)
    first, second = (item for item, _ in knn.recommend(["i1"], 2))
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE products AS SELECT ? AS item_id, 1 AS stock UNION SELECT ?, 1", [first, second])
        feed = Feed(knn, filters=Filters("none", items=f"sqlite:///{tmp_path}/shop.db", items_table="products"))
        assert feed([("a", "i1")])[0][0][0] == first
        shop.execute("UPDATE products SET stock = 0 WHERE item_id = ?", [first])
        feed.engine.live.refresh()
        assert feed([("b", "i1")])[0][0][0] == second


@pytest.mark.parametrize(("column", "ruled_out", "rest"), [("stock", 0, 5), ("blocked", True, None)])
def test_a_table_that_shrinks_by_much_is_held_back(knn, tmp_path, column, ruled_out, rest):
    table = tmp_path / "items.csv"
    rows = [f"{item},{ruled_out}" for item in ITEMS[20:]] + [f"{item},{rest}" for item in ITEMS[:20] if rest]

    def publish(count):
        table.write_text("\n".join([f"item_id,{column}", *rows[:count]]))

    def status_after(count):
        publish(count)
        for _ in range(2):
            live.refresh()
        return live.health.status

    publish(len(rows))
    feed = Feed(knn, filters=Filters(items=str(table)))
    live = feed.engine.live
    live.health.ready = True
    assert status_after(len(rows) // 2) == "degraded" and "shrank" in live.health.problems["items"]
    assert {item for item, _ in feed([("s", "i50")])[0]} < set(ITEMS[:20])
    rows[0] = f"i1,{ruled_out}"
    assert status_after(len(rows) // 2) == "degraded" and not live.stock.rules.permits("i1")
    assert status_after(len(rows) - 5) == "ok"


def test_a_table_of_other_ids_is_refused(knn, tmp_path):
    (tmp_path / "items.csv").write_text("item_id,stock\nsku-1,3\n")
    with pytest.raises(recokit.RecokitError, match="none of the item table's"):
        Feed(knn, filters=Filters(items=str(tmp_path / "items.csv")))
