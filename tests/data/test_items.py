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


@pytest.mark.parametrize(
    ("text", "unlisted_qualifies"),
    [
        ("item,blocked\n7,1\n007,0\n", True),
        ("item,blocked,reason\n7,1,recall\n007,0,\n", True),
        ("item,sold_out\n7,1\n007,0\n", True),
        ("item,stock,title\n7,0,Hat\n", True),
        ("item,stock\n7,0\n007,3\n", False),
        ("item,colour\n007,red\n", False),
        ("item,blocked,brand\n7,1,Acme\n007,0,Acme\n", False),
    ],
)
def test_a_catalogue_keeps_unlisted_items_out_and_a_block_list_does_not(read, text, unlisted_qualifies):
    table = read(text)
    assert table.rules().permits("unlisted") == unlisted_qualifies
    assert table.rules().permits("007")


def test_stock_that_nobody_counts_blocks_nothing(read):
    assert read("item,In stock?,Stock\na,1,\nb,1,0\nc,0,\nd,1,4\n").blocked == {"b", "c"}


def test_attributes_have_their_types(read):
    rows = ["sku;size;price;code;group;title", "7.0;38;1.299,50 €;007;2144415922427789416;Hat", "8;40;5;12;1;NULL"]
    assert read("\n".join(rows)).attributes.rows() == [
        ("7", 38, 1299.5, "007", 2144415922427789416, "Hat"),
        ("8", 40, 5.0, "12", 1, None),
    ]


def test_a_word_is_a_gap_among_prices_but_makes_whole_numbers_codes(read):
    attributes = read("item,price,shelf\na,5,1\nb,1.25E+01,2\nc,on request,S\n").attributes
    assert attributes.rows() == [("a", 5.0, "1"), ("b", 12.5, "2"), ("c", None, "S")]


def test_a_table_about_other_ids_than_the_models_is_not_accepted_in_silence(read, caplog):
    read(TABLE).check({"7"})
    with pytest.raises(RecokitError, match="none of the item table's 5 ids"):
        read(TABLE).check({"sku-7"})
    read("item,blocked\nunreleased,1\n").check({"sku-7"})
    assert "none of the item table's 1 ids" in caplog.text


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
