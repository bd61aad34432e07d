"""Writing recommendations to files and databases."""

import csv
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from recokit import RecokitError, read_sessions
from recokit.data.logs import write_recommendations, writing

BATCHES = [(["s1", "s2"], [[("007", 0.5), ("crème", 0.25)], []]), (["s3"], [[('a,"b"', -1.0)]])]
ROWS = [("s1", 1, "007", 0.5), ("s1", 2, "crème", 0.25), ("s3", 1, 'a,"b"', -1.0)]
READERS = {
    "out.csv": pl.read_csv,
    "out.tsv": lambda path: pl.read_csv(path, separator="\t"),
    "out.parquet": pl.read_parquet,
    "out.jsonl": pl.read_ndjson,
}


def failing():
    yield BATCHES[1]
    raise KeyboardInterrupt


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("name", READERS)
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writing, "BATCH_ROWS", 2)
    path = tmp_path / name
    assert write_recommendations([], path) == 0
    assert write_recommendations(BATCHES[1:], path) == 1
    assert write_recommendations(BATCHES, path) == 3
    with pytest.raises(KeyboardInterrupt):
        write_recommendations(failing(), path)
    written = READERS[name](path)
    assert (written.columns, written.rows()) == (["session_id", "rank", "item_id", "score"], ROWS)
    assert list(tmp_path.iterdir()) == [path]


def test_ids_do_not_become_formulas_and_read_back(tmp_path):
    ids = ["=1+1", "+1", "-1", "@sum", "'=quoted"]
    path = tmp_path / "out.csv"
    write_recommendations([(["=s"], [[(each, -0.5) for each in ids]])], path)
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    assert [(row[0], row[2], row[3]) for row in rows] == [("'=s", f"'{each}", "-0.5") for each in ids]
    assert list(read_sessions(path)) == [ids]


@pytest.mark.parametrize("content", [b"session,item\n1,a\n", b"1,a\n", "sitzung;stück\n".encode("cp1252")])
def test_a_file_of_other_data_is_not_overwritten(tmp_path, content):
    path = tmp_path / "clicks.csv"
    path.write_bytes(content)
    with pytest.raises(RecokitError, match="other than recommendations"):
        write_recommendations(BATCHES, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [("out.xlsx", None, r"\.csv"), ("no/out.csv", None, "folder that exists"), ("out.csv", "t", "database URL")],
)
def test_a_bad_destination_fails_before_any_scoring(tmp_path, name, table, message):
    batches = iter(BATCHES)
    with pytest.raises(RecokitError, match=message):
        write_recommendations(batches, tmp_path / name, table)
    assert list(batches) == BATCHES


def test_a_table_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "shop.db"
    for batches in (BATCHES[1:], BATCHES):
        write_recommendations(batches, f"sqlite:///{path}", "top; picks")
    with pytest.raises(KeyboardInterrupt):
        write_recommendations(failing(), f"sqlite:///{path}", "top; picks")
    assert execute(path, 'select * from "top; picks"') == ROWS


def test_a_table_of_other_data_is_not_overwritten(tmp_path):
    path = tmp_path / "shop.db"
    execute(path, "create table clicks as select 's' as session_id, 'a' as item_id")
    with pytest.raises(RecokitError, match="other than recommendations"):
        write_recommendations(BATCHES, f"sqlite:///{path}", "clicks")
    assert execute(path, "select * from clicks") == [("s", "a")]
