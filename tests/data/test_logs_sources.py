"""Every kind of source gives the same sessions, and so do the forms in which public logs are published."""

import gzip
import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

from recokit import RecokitError, read_sessions
from recokit.data.sessions import Reading

pytest_plugins = ["serving_fixtures"]

LONG = "1234567890123456789"
CLICKS = pl.DataFrame(
    {
        "session_id": ["s1", "s2", "s1", "s2"],
        "item_id": [LONG, "1e3", "007", "crème"],
        "timestamp": [1_700_000_060, 1_700_000_100, 1_700_000_000, 1_700_000_200],
    }
)
SESSIONS = [["007", LONG], ["1e3", "crème"]]
CSV = CLICKS.write_csv().encode()


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/clicks.csv", CSV)
        archive.writestr("README.txt", "About this export")
        archive.writestr("__MACOSX/export/._clicks.csv", b"\0")


WRITERS = {
    "clicks.csv": CLICKS.write_csv,
    "clicks [1].CSV": CLICKS.write_csv,
    "clicks.tsv": lambda path: CLICKS.write_csv(path, separator="\t"),
    "clicks.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "clicks.zip": zipped,
    "clicks.parquet": CLICKS.write_parquet,
    "clicks.jsonl": CLICKS.write_ndjson,
    "clicks.jsonl.gz": lambda path: path.write_bytes(gzip.compress(CLICKS.write_ndjson().encode())),
}


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute('create table "shop clicks" (session_id text, item_id text, timestamp integer)')
        connection.executemany('insert into "shop clicks" values (?, ?, ?)', CLICKS.rows())
    return f"sqlite:///{path}"


@pytest.mark.parametrize("name", WRITERS)
def test_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert list(read_sessions(tmp_path / name)) == SESSIONS


@pytest.mark.parametrize("name", ["clicks.csv.gz", "clicks.zip", "clicks.parquet"])
def test_a_file_that_was_cut_short_is_an_error(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(RecokitError, match="check that it is whole"):
        read_sessions(path)


def test_a_session_may_span_the_files_of_a_folder_or_glob(tmp_path):
    (tmp_path / "part-2.csv").write_text("session,item\n1,a\n")
    (tmp_path / "part-10.csv").write_text("SKU;Session ID\nb;1\n")
    (tmp_path / "part-11.csv").write_text("")
    (tmp_path / "part-12.jsonl").write_text('{"session": 1, "item": "c"}\n')
    (tmp_path / "_SUCCESS").write_text("done")
    assert list(read_sessions(tmp_path)) == [["a", "b", "c"]]
    assert list(read_sessions(f"{tmp_path}/*.csv")) == [["a", "b"]]


def test_files_of_different_kinds_are_not_mixed(tmp_path):
    (tmp_path / "a.csv").write_text("session,item\n1,a\n")
    (tmp_path / "b.csv").write_bytes(CSV)
    with pytest.raises(RecokitError, match="only files of one kind"):
        read_sessions(tmp_path)


def test_what_cannot_be_read_says_so(tmp_path):
    (tmp_path / "clicks.xlsx").write_bytes(b"PK")
    (tmp_path / "clicks.json").write_text(CLICKS.write_json())
    for name, message in {"clicks.xlsx": "as CSV", "clicks.json": "one object a line", "gone.csv": "no file"}.items():
        with pytest.raises(RecokitError, match=message):
            read_sessions(tmp_path / name)


@pytest.mark.parametrize("last_line", ["", '{"session": 1, "ite'])
def test_json_numbers_keep_every_digit_and_a_broken_line_is_reported(tmp_path, caplog, last_line):
    ids = [int(LONG), int(LONG) + 1, 10**22 + 1, 7.0]
    path = tmp_path / "clicks.jsonl"
    path.write_text("".join(json.dumps({"session": 1, "item": each}) + "\n" for each in ids) + last_line)
    assert list(read_sessions(path)) == [[str(int(each)) for each in ids]]
    assert ("line 5 is malformed" in caplog.text) == bool(last_line)


def test_frames():
    dated = CLICKS.with_columns(pl.from_epoch("timestamp").dt.replace_time_zone("Asia/Tokyo"))
    nested = CLICKS.group_by("session_id").agg(events=pl.struct("item_id", "timestamp"))
    for frame in (CLICKS, CLICKS.lazy(), dated, nested, dated.to_pandas(), CLICKS.to_pandas().set_index("session_id")):
        assert list(read_sessions(frame)) == SESSIONS


def test_integer_ids_that_pandas_turned_into_floats(caplog):
    assert list(read_sessions(pd.DataFrame({"session": 1, "item": [7, None, 214536502]}))) == [["7", "214536502"]]
    assert "row 2 " in caplog.text
    with pytest.raises(RecokitError, match="too large to be exact"):
        read_sessions(pd.DataFrame({"session": 1, "item": [float(LONG)]}))


def test_lists_and_ready_made_sessions():
    sessions = read_sessions([["a", 7], [], ("7", "007")], Reading(5))
    assert (list(sessions), sessions.reading) == ([["a", "7"], ["7", "007"]], Reading(5))
    assert read_sessions(sessions) is sessions
    typed = read_sessions([[{"item_id": "a", "event_type": "cart"}], ["b", {"item_id": "c", "event_type": "cart"}]])
    views = read_sessions(typed, Reading(event_types=("View",)))
    assert (list(views), views.session_ids.to_list(), views.reading.event_types) == ([["b"]], ["1"], ("View",))
    with pytest.raises(RecokitError, match="'event_types' cannot apply"):
        read_sessions(sessions, event_types=["view"])


@pytest.mark.parametrize("source", [[], ["ab", "cd"], [{"session": 1, "item": "a"}], {"item": ["a"]}, None])
def test_other_objects_are_refused(source):
    with pytest.raises(RecokitError, match=r"list|data frame"):
        read_sessions(source)


def test_a_sql_table_or_query(database):
    engine = sa.create_engine(database)
    for source in (database, sa.make_url(database), engine):
        assert list(read_sessions(source, table="shop clicks")) == SESSIONS
    engine.dispose()
    query = """select * from "shop clicks" where session_id like '%1' and item_id != ':x'"""
    assert list(read_sessions(database, query=query)) == SESSIONS[:1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs --table or --query; its tables are: 'shop clicks'"),
        ({"table": 'x; drop table "shop clicks"'}, "has no table"),
        ({"table": "shop clicks", "query": "select 1"}, "not both"),
        ({"query": "selec"}, "syntax error"),
        ({"query": 'delete from "shop clicks"'}, "takes a SELECT"),
    ],
)
def test_a_bad_table_or_query_changes_nothing(database, options, message):
    with pytest.raises(RecokitError, match=message):
        read_sessions(database, **options)
    assert list(read_sessions(database, table="shop clicks")) == SESSIONS


def test_a_postgres_url_with_uuids_and_arrays(postgres):
    url = sa.make_url(postgres.new_database()).set(drivername="postgres").render_as_string(hide_password=False)
    session = "00000000-0000-0000-0000-000000000007"
    sessions = read_sessions(url, query=f"select '{session}'::uuid as session_id, array[5, 6] as items")
    assert (sessions.session_ids.to_list(), list(sessions)) == ([session], [["5", "6"]])


def test_a_mistyped_database_is_not_created(tmp_path):
    with pytest.raises(RecokitError, match="no database at"):
        read_sessions(f"sqlite:///{tmp_path}/typo.db", table="clicks")
    assert not list(tmp_path.iterdir())


def test_no_message_shows_a_password():
    for url in ("nosuchdb://me:secret@host/shop", "nosuchdb://me:top@secret@host/shop"):
        with pytest.raises(RecokitError) as error:
            read_sessions(url, table="clicks")
        assert "secret" not in str(error.value)


# name: (the flags that it needs, one session in that form, the real file's (events, sessions, items))
PUBLISHED = {
    "diginetica-item-views.csv": (
        {},
        "session_id;user_id;item_id;timeframe;eventdate\n1;NA;22;1000;2016-02-01\n1;NA;11;900;2016-02-01\n",
        (12_391, 2_986, 7_139),
    ),
    "yoochoose-clicks.dat": (
        {"column_names": "session,time,item,context"},
        "1,2014-05-01T08:00:00.100Z,11,0\n1,2014-05-01T08:00:00.200Z,22,S\n",
        (1_000, 272, 570),
    ),
    "yoochoose-100k-train.txt": (
        {},
        "SessionId\tItemId\tTime\n1\t22\t1400000000.25\n1\t11\t1400000000.125\n",
        (70_278, 17_794, 2_933),
    ),
    "retailrocket-events.csv": (
        {},
        "timestamp,visitorid,event,itemid,transactionid\n1430000060000,5,transaction,22,9\n1430000000000,5,view,11,\n",
        (100, 93, 97),
    ),
    "otto.jsonl": (
        {},
        '{"session":0,"events":[{"aid":11,"ts":1660000000000,"type":"clicks"},'
        '{"aid":22,"ts":1660000005000,"type":"carts"}]}\n',
        (862, 20, 527),
    ),
    "recbole.inter": (
        {},
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t22\t4\t880000060\n1\t11\t5\t880000000\n",
        (6_017, 357, 200),
    ),
    "uci-eshop-2008.csv.zip": (
        {"item": "page 2 (clothing model)"},
        "year;month;day;order;session ID;page 1 (main category);page 2 (clothing model);page\n"
        "2008;5;2;10;1;3;22;1\n2008;5;2;9;1;3;11;1\n",
        (165_474, 24_026, 217),
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_forms_of_public_logs(tmp_path, name):
    options, text, _ = PUBLISHED[name]
    path = tmp_path / name.removesuffix(".zip")
    path.write_text(text)
    assert list(read_sessions(path, **options)) == [["11", "22"]]


@pytest.mark.skipif("RECOKIT_DATA" not in os.environ, reason="set RECOKIT_DATA to the folder of real click data")
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_public_logs_themselves(name):
    options, _, counts = PUBLISHED[name]
    sessions = read_sessions(Path(os.environ["RECOKIT_DATA"], "raw", name), **options)
    assert (len(sessions.items), len(sessions), len(sessions.item_ids)) == counts
