"""Real exports have habits that a plain reading gets wrong. Each is read rightly, or refused with the flag to give."""

import gzip
import json
import logging
import time
import uuid

import pandas as pd
import polars as pl
import pytest

from recokit import RecokitError, read_sessions
from recokit.data.logs import lines
from recokit.data.reading import Reading

NOON, DAY = 1_700_000_000, 86_400


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "recokit")

    def read(text, name="clicks.csv", **options):
        (tmp_path / name).write_text(text)
        return read_sessions(tmp_path / name, **options)

    return read


def table(header, *rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in [[header], *rows])


def test_a_session_id_that_visitors_share_counts_within_each(read):
    log = table("user_id,visit_id,item", ("ann", 1, "a"), ("bo", 1, "x"), ("ann", 1, "b"), ("ann", 2, "c"))
    sessions = read(log)
    assert dict(zip(sessions.session_ids, sessions, strict=True)) == {
        "ann/1": ["a", "b"],
        "bo/1": ["x"],
        "ann/2": ["c"],
    }
    assert list(read(log, visitor="none")) == [["a", "x", "b"], ["c"]]
    assert list(read(log.replace("user_id", "who"), visitor="who", session="visit_id")) == list(sessions)


def test_signing_in_does_not_end_a_session(read):
    assert list(read(table("session,user,item", (1, "NULL", "a"), (1, 7, "b"), (2, "guest", "c"), (2, 8, "d")))) == [
        ["a", "b"],
        ["c", "d"],
    ]
    token = uuid.UUID(int=1)
    assert list(read(table("session,user,item", (token, "cookie-1", "a"), (token, 7, "b")))) == [["a", "b"]]


@pytest.mark.parametrize("missing", ["NULL", "null", "None", "NA", "N/A", "nan", r"\N", "(not set)", "undefined", "-"])
def test_placeholders_are_missing_and_counted(read, caplog, missing):
    log = table("user,item,time", ("u", "a", NOON), ("u", missing, NOON + 1), (missing, "b", NOON + 2))
    assert list(read(log)) == [["a"]]
    assert f"{missing!r} (2)" in caplog.text
    assert list(read(log, keep_ids=[missing])) == [["a", missing], ["b"]]


def test_a_cookie_serves_where_most_user_ids_are_missing(read):
    rows = [("NULL", "c1", "a", NOON), ("NULL", "c2", "x", NOON + 1), (7, "c1", "b", NOON + 2)]
    for cookie in ("cookie_id", "user_pseudo_id", "domain_userid"):
        assert list(read(table(f"user_id,{cookie},item,time", *rows))) == [["a", "b"], ["x"]]


def test_a_visitor_numbered_zero_may_be_every_guest(read):
    log = table("user,item,time", *[(0, "x", NOON + second) for second in range(20)], (5, "a", NOON), (5, "b", NOON))
    with pytest.raises(RecokitError, match=r"--missing-id 0 .* --keep-id 0"):
        read(log)
    assert list(read(log, missing_ids=[0])) == [["a", "b"]]
    assert len(read(log, keep_ids=[0])) == 2


def test_a_wrong_clock_does_not_move_the_end_of_the_log(read):
    rows = [(hour, "a", NOON + 3600 * hour) for hour in range(100)]
    future, late = ("f", "b", int(time.time()) + 400 * DAY), ("l", "c", NOON + 90 * DAY)
    sessions = read(table("session,item,time", *rows, future, late))
    assert (sessions.until, sessions.item_ids) == (rows[-1][2], ["a", "c"])


def test_a_log_that_goes_on_after_a_holiday_ends_with_its_last_click(read):
    rows = [(hour, "a", NOON + 3600 * hour + 20 * DAY * (hour > 70)) for hour in range(100)]
    assert read(table("session,item,time", *rows)).until == rows[-1][2]


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ("server_epoch_ms", lambda second: (NOON + second) * 1000),
        ("collector_tstamp", lambda second: f"2024-03-14 10:00:0{second}"),
        ("Zeitpunkt", lambda second: f"14.03.2024 10:00:0{second}"),
        ("t", lambda second: NOON + second),
    ],
)
def test_an_evident_time_is_found_under_any_name(read, column, written):
    rows = [(1, item, written(second)) for second, item in enumerate("abc")]
    assert list(read(table(f"session,item,{column}", *reversed(rows)))) == [["a", "b", "c"]]


@pytest.mark.parametrize("column", ["release_date", "listed", "order_id"])
def test_the_date_of_an_item_is_not_the_time_of_its_click(read, column):
    rows = [(1, "b", NOON + 9), (1, "a", NOON), (2, "b", NOON + 9)]
    assert list(read(table(f"session,item,{column}", *rows))) == [["b", "a"], ["b"]]


def test_a_barcode_is_no_time(read):
    assert list(read(table("session,item,ean", (1, "a", 1234567890129), (1, "b", 1034567890121)))) == [["a", "b"]]


def test_of_several_times_the_finest_is_used_unless_they_disagree(read):
    assert list(
        read(table("session,item,date,hit_ms", (1, "b", "2023-11-14", NOON + 1), (1, "a", "2023-11-14", NOON)))
    ) == [["a", "b"]]
    assert list(read("session,item,ts,event_time\n1,b,2,2\n1,a,1,1\n")) == [["a", "b"]]
    with pytest.raises(RecokitError, match="'ts', 'event_time'; name it with --time-column"):
        read("session,item,ts,event_time\n1,b,2,1\n1,a,1,2\n")


@pytest.mark.parametrize(
    ("positions", "order"),
    [((2, 0, 3, 1), "bdac"), ((4, 1, 4, 1), "abcd"), ((5, "", 2, 9), "abcd"), ((1, 4, 5, 9), "abcd")],
)
def test_a_position_orders_clicks_only_if_it_counts_them(read, positions, order):
    log = table("session,item,position", *[(1, *click) for click in zip("abcd", positions, strict=True)])
    assert list(read(log)) == [list(order)]


def test_a_position_that_could_be_either_is_refused(read):
    log = table("session,item,position", (1, "a", 7), (1, "b", 2), (1, "c", 12))
    with pytest.raises(RecokitError, match=r"place on a page.*--position-column"):
        read(log)
    assert list(read(log, position="position")) == [["b", "a", "c"]]


@pytest.mark.parametrize(
    "cell",
    [
        "['A1', 'B2']",
        '[""A1"",""B2""]',
        "[A1 B2]",
        "['A1' 'B2']",
        "{A1,B2}",
        "A1,B2",
        "A1|B2",
        "A1;B2",
        "A1, B2",
        "A1 > B2",
        "['A1'\n 'B2']",
        "A1 B2",
    ],
)
def test_a_cell_may_list_the_items(read, cell):
    assert list(read(f'session,items\n1,"{cell}"\n2,"{cell}"\n')) == [["A1", "B2"]] * 2


def test_names_are_not_taken_for_lists(read):
    names = ["green tent", "Tent, green", "{0d1f}", "[new] hat"]
    assert list(read("session,products\n" + "".join(f'1,"{name}"\n' for name in names))) == [names]


def test_what_may_be_a_list_is_refused(read):
    log = "session,item\n1,red hat|blue hat\n2,cap|red hat\n"
    with pytest.raises(RecokitError, match=r"list of items; give --item-separator '\|'"):
        read(log)
    assert list(read(log, item_separator="|")) == [["red hat", "blue hat"], ["cap", "red hat"]]
    assert list(read(log, item_separator="none")) == [["red hat|blue hat"], ["cap|red hat"]]


def test_lists_of_times_and_types_go_with_a_list_of_items(read):
    sessions = read(f'session,items,time,type\n1,"[7, 8]","[{NOON + 1}, {NOON}]","[cart, view]"\n2,[],[],[]\n')
    assert [sessions.clicks(0)] == [[("8", "view", NOON), ("7", "cart", NOON + 1)]]


def test_a_history_beside_the_next_item_is_joined_when_asked(read):
    log = "session_id:token\titem_id_list:token_seq\titem_id:token\n1\t5 6\t7\n2\t\t8\n3\t9\t5\n"
    with pytest.raises(RecokitError, match="--item-column 'item_id_list:token_seq,item_id:token'"):
        read(log)
    assert list(read(log, item="item_id_list,item_id")) == [["5", "6", "7"], ["8"], ["9", "5"]]
    with pytest.raises(RecokitError, match="--item-column 'before,item'"):
        read('session,before,item\n1,"[5, 6]",7\n2,[9],5\n')
    frame = pl.DataFrame({"session": [1], "history": [[5, 6]], "next": [7]})
    assert list(read_sessions(frame, item="history,next")) == [["5", "6", "7"]]


@pytest.mark.parametrize("separator", ["::", " ", "   "])
def test_double_colons_and_spaces_separate(read, separator):
    rows = "".join(f"{separator.join(row)}\n" for row in [("1", "b", str(NOON + 1)), ("1", "a", str(NOON))])
    assert list(read(rows, column_names="user,item,time")) == [["a", "b"]]
    assert list(read(separator.join(["user", "item", "time\n"]) + rows)) == [["a", "b"]]


def test_the_short_form_of_a_round_number_is_exact(read):
    assert list(read("session,item\n1e+05,3e+05\n100000,1.5e+07\n")) == [["300000", "15000000"]]


def test_json_ids_that_differ_in_a_last_zero_stay_apart(read):
    log = '{"session": 1.10, "item": 7.10}\n{"session": 1.1, "item": 7.1}\n'
    assert list(read(log, "clicks.jsonl")) == [["7.10"], ["7.1"]]


def test_a_uuid_held_as_bytes(tmp_path):
    item = uuid.uuid5(uuid.NAMESPACE_URL, "a")
    pl.DataFrame({"session": [b"sixteen letters."], "item": [item.bytes]}).write_parquet(tmp_path / "clicks.parquet")
    sessions = read_sessions(tmp_path / "clicks.parquet")
    assert (sessions.session_ids[0], list(sessions)) == ("sixteen letters.", [[str(item)]])


def test_columns_in_the_names_of_folders(tmp_path):
    clicks = pl.DataFrame({"session": 1, "item": ["a", "b", "c"], "event": ["view", "add to cart", "view"]})
    clicks.with_columns(time=NOON + pl.int_range(3)).write_parquet(tmp_path / "log", partition_by="event")
    for path in (tmp_path / "log").rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("event", strict=False).write_parquet(path)
    assert [click.event_type for click in read_sessions(tmp_path / "log").clicks(0)] == ["view", "add to cart", "view"]


def test_a_nested_export_gives_items_and_their_attributes(read):
    def event(second, *items):
        listed = [{"item_id": item, "item_brand": item.upper(), "price": 2.5} for item in items]
        more = {"event_params": [{"key": "a"}, {"key": "b"}], "device": {"category": "mobile"}, "title": "\ud83d"}
        return {"user_pseudo_id": "1.5", "event_timestamp": NOON + second, "items": listed} | more

    events = [event(0), event(1, "a"), event(2, "b", "c", "d")]
    from_file = read("".join(json.dumps(each) + "\n" for each in events), "events.jsonl")
    for sessions in (from_file, read_sessions(pl.DataFrame([each | {"title": "?"} for each in events[1:]]))):
        assert list(sessions) == [["a", "b", "c", "d"]]
        assert sessions.attributes["items.item_brand"].to_list() == ["A", "B", "C", "D"]
        assert "device.category" not in sessions.attributes


def test_columns_of_any_type_may_stand_beside_the_clicks():
    odd = {"stay": pd.to_timedelta([1, 2], "s"), "tags": [[["x"]], []], "blob": [b"\xff", b""], "more": [{}, {1: 2}]}
    frame = pd.DataFrame({"session": 1, "item": ["a", "b"]} | odd)
    for each in (frame, pl.from_pandas(frame.drop(columns="more"))):
        assert list(read_sessions(each)) == [["a", "b"]]


def test_only_columns_that_follow_the_item_are_attributes(read):
    rows = [(visit, item, f"shade {item}", f"${item}.50", visit % 3) for visit in range(30) for item in range(4)]
    attributes = read(table("session,item,finish,price,browser", *rows)).attributes
    assert attributes.row(1, named=True) == {"item_id": "1", "finish": "shade 1", "price": 1.5}


def test_a_reading_carries_the_flags_to_the_next_log(read):
    flags = {"column_names": "who,what,at", "visitor": "who", "item": "what", "time": "at", "idle_minutes": 5}
    reading = read("1,a,03/14/2024 10:00\n", **flags).reading
    assert Reading.from_json(json.loads(json.dumps(reading.as_json()))) == reading
    later = read("1,a,04/01/2024 10:00\n1,b,04/01/2024 10:06\n", reading=reading)
    assert (list(later), time.gmtime(later.until).tm_mon) == ([["a"], ["b"]], 4)
    assert list(read(table("session,sku,time", (1, "a", NOON), (1, "b", NOON + 1)), reading=reading)) == [["a", "b"]]


def test_a_pause_ends_a_session_unless_training_sessions_outlast_one(read):
    brisk, slow = (table("session,item,time", (1, "a", NOON), (1, "b", NOON + pause)) for pause in (60, 2 * DAY))
    assert list(read(slow)) == list(read(slow, reading=read(slow).reading)) == [["a", "b"]]
    assert read(slow).reading.keep_seconds == 2 * DAY
    for cut in (read(slow, reading=read(brisk).reading), read(slow, idle_minutes=30)):
        assert (list(cut), cut.session_ids.to_list()) == ([["a"], ["b"]], ["1", "1#2"])


@pytest.mark.parametrize("name", ["clicks.csv.gz", "clicks.jsonl.gz"])
@pytest.mark.parametrize("lines_before", [0, 11_000])
def test_an_endless_line_is_refused_before_it_is_read(tmp_path, name, lines_before):
    line = b'{"session": 1, "item": 2}\n' if "json" in name else b"session,item\n"
    endless = gzip.compress(line * lines_before + b"x" * 3 * lines.MAX_LINE_CHARACTERS, compresslevel=1)
    (tmp_path / name).write_bytes(endless[:-20])  # reading to its end would be another error
    with pytest.raises(RecokitError, match="a line of over 8,388,608 characters"):
        read_sessions(tmp_path / name)
