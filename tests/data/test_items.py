"""The item table, and the rules that it gives."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

from recokit import RecokitError, read_items

TABLE = (
    "item_id,category,available,stock,blocked\n"
    "007,Shoes,true,1200,false\n"
    "7,Hats,true,2,false\n"
    "gone,Shoes,false,3,false\n"
    "sold,Shoes,true,0,false\n"
    "banned,Shoes,true,5,true\n"
)
ITEMS = ["007", "7", "gone", "sold", "banned", "unlisted"]


@pytest.fixture
def read(tmp_path):
    def read(text, name="items.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_items(tmp_path / name)

    return read


def permitted(rules):
    return [item for item in ITEMS if rules.permits(item)]


def test_every_column_can_rule_an_item_out(read):
    assert permitted(read(TABLE).rules()) == ["007", "7"]


def test_categories_and_lists_only_narrow_the_rules(read):
    table = read(TABLE)
    assert permitted(table.rules(categories=["shoes"])) == ["007"]
    assert permitted(table.rules(categories=["Shoes", "Hats"], block=["007"])) == ["7"]
    assert permitted(table.rules(allow=[7, "banned"])) == ["7"]
    assert permitted(table.rules(allow=[])) == []


def test_an_unknown_category_is_an_error(read):
    with pytest.raises(RecokitError, match="no category 'socks': give one such as 'hats', 'shoes'"):
        read(TABLE).rules(categories=["socks"])


def test_an_allowed_column_rules_out_unlisted_items(read):
    assert permitted(read("id,allowed\n7,yes\n007,no\n").rules()) == ["7"]


def test_an_item_on_several_rows_has_each_category_and_any_row_blocks_it(read):
    table = read("sku,category,blocked\n7,hats,\n7,sale,\nbanned,sale,x\nbanned,hats,\n")
    assert permitted(table.rules(["hats"])) == permitted(table.rules(["sale"])) == ["7"]


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("In Stock", "TRUE", "FALSE"),
        ("availability", "in stock", "out_of_stock"),
        ("available", "1.0", ""),
        ("stock", '"1,200"', "-2"),
        ("quantity", "0.5", "0.0"),
        ("sold out", "n", "Y"),
    ],
)
def test_ways_to_say_that_an_item_can_be_had(read, column, yes, no):
    assert read(f"item,{column}\na,{yes}\nb,{no}\n").blocked == {"b"}


def test_a_table_as_a_spreadsheet_saves_it(read):
    saved = "\ufeffStock list;;\r\n\r\n" + TABLE.replace(",", ";").replace("\n", "\r\n;;;;\r\n")
    assert read(saved) == read(TABLE)


def test_a_key_that_only_a_late_json_line_has(read):
    lines = '{"item_id": "a", "category": "hats"}\n' * 10_001 + '{"item_id": 7, "blocked": true}\n'
    assert read(lines, "items.jsonl").blocked == {"7"}


def test_sql_and_frames_give_the_same_table(read, tmp_path):
    frame = pl.read_csv(TABLE.encode())
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
        connection.execute(f"create table items ({', '.join(frame.columns)})")
        connection.executemany("insert into items values (?, ?, ?, ?, ?)", frame.rows())
    url = f"sqlite:///{tmp_path}/shop.db"
    assert read_items(url, table="items") == read_items(url, query="select * from items") == read(TABLE)
    assert read_items(frame) == read_items(frame.to_pandas()) == read(TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("item,blocked\n", "no rows"),
        ("item\na\n", "only ids"),
        ("name,blocked\na,1\n", "no item column"),
        ("id,product,blocked\n7,Red hat,1\n", "several item columns"),
        ("item,blocked\na,0\nb,maybe\n", "line 3: cannot read 'maybe' in the column 'blocked'"),
        ("item,blocked\na,0\n,1\n", "line 3 is malformed"),
        ("item,name,blocked\na,Hat, 0,1\n", "line 2 is malformed"),
    ],
)
def test_whatever_is_unclear_is_an_error(read, text, message):
    with pytest.raises(RecokitError, match=message):
        read(text)
