"""From a log to sessions: columns, order, ids and rows that cannot be used."""

import logging
import random
from datetime import UTC, datetime

import pytest

from recokit import RecokitError, read_sessions
from recokit.data.epochs import epoch_seconds
from recokit.data.logs import lines as text_lines
from recokit.data.times import as_seconds

CLEAN = "session_id,item_id,timestamp\ns1,b,1700000060\ns2,c,1700000100\ns1,a,1700000000\ns2,a,1700000200\n"
TEN_O_CLOCK = datetime(2024, 3, 14, 10, tzinfo=UTC).timestamp()


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "recokit")

    def read(text, **options):
        path = tmp_path / "clicks.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_sessions(path, **options)

    return read


def by_id(sessions):
    return dict(zip(sessions.session_ids, sessions, strict=True))


def with_times(*times):
    return "session,item,time\n" + "".join(f'1,i{place},"{time}"\n' for place, time in enumerate(times))


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    "header",
    [
        "SessionId,ItemId,Time",
        " Session ID , Product , Event Time ",
        "SESSION,SKU,Timestamp (UTC)",
        "session_id:token,item_id:token,timestamp:float",
    ],
)
def test_usual_names_need_no_flags(read, header):
    assert list(read(f"{header}\n1,b,1700000001\n1,a,1700000000\n")) == [["a", "b"]]


def test_the_choice_of_columns_is_printed(read, caplog):
    read(CLEAN)
    assert "item = 'item_id', session = 'session_id', time = 'timestamp'" in caplog.text


def test_a_session_outranks_a_visitor_unless_a_flag_says_otherwise(read):
    log = "user_id,session_id,item_id,ts\nu,1,a,1700000000\nu,2,b,1700000001\n"
    assert by_id(read(log)) == {"1": ["a"], "2": ["b"]}
    assert by_id(read(log, visitor="user id")) == {"u#1": ["a", "b"]}


def test_an_ambiguous_required_column_is_an_error(read):
    log = "session,sku,product_id\n1,a,7\n"
    with pytest.raises(RecokitError, match=r"'sku', 'product_id'.*--item-column"):
        read(log)
    assert list(read(log, item="sku")) == [["a"]]


def test_a_product_name_is_not_taken_for_its_id(read):
    assert list(read("session,product,product_id\n1,Red hat,7\n")) == [["7"]]


def test_none_leaves_a_column_unused(read):
    assert list(read(CLEAN, time="none")) == [["b", "a"], ["c", "a"]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("session,item\n", {}, "has no rows"),
        ("1,2014-04-07T10:51:09Z,77\n", {}, "--column-names"),
        ("1,a\n", {"column_names": "session,item,time"}, "does not have 3 columns"),
        ("item,time\na,1\n", {}, "--session-column or --visitor-column"),
        ("user,item\n1,a\n", {}, "--time-column.*--session-column 'user'"),
        (CLEAN, {"item": "article"}, "no column 'article'"),
        (CLEAN, {"idle_minutes": 0}, "--idle-minutes"),
        (CLEAN, {"event_types": ["view"]}, "--event-column"),
        (CLEAN, {"table": "clicks"}, "database URL"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        ("session,item\n1,é\n".encode("cp1252"), {}, "--encoding"),
        ('session,item\n1,a\n1,"b\n1,c\n', {}, "line 3: a quotation mark is never closed"),
        ("session,item\n1,2.14537E+18\n", {}, "rounded number"),
        ("session,item\n1,\n", {}, "no row can be used.*line 2"),
        ("session,item,position\n1,a,1.200\n1,b,900\n", {}, "decimals or thousands"),
        ("session,item,position\n1,a,top\n1,b,side\n", {}, "position 'top'.*--position-column"),
        (with_times("01/02/2024", "03/02/2024"), {}, "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"),
        (with_times("13/02/2024", "02/13/2024"), {}, "day-first or month-first"),
        (with_times("45365.5", "45366"), {}, "--time-format spreadsheet"),
        (with_times("noon", "later"), {}, "line 2: cannot read the time 'noon'.*--time-format"),
    ],
)
def test_bad_input_gets_one_line_with_cause_and_fix(read, text, options, message):
    with pytest.raises(RecokitError, match=message) as error:
        read(text, **options)
    assert "\n" not in str(error.value)


SAVED_FORMS = {
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Clicks, by session and item\nExported 2024-03-14,,\n\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "no last line break": CLEAN.rstrip(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted after spaces": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "joined files": CLEAN.replace("s1,a", "\ufeffsession_id,item_id,timestamp\ns1,a"),
    "line break in a note": CLEAN.replace("\n", ',"two\nlines"\n').replace('"two\nlines"', "note", 1),
    "stray quotes in a note": CLEAN.replace("\n", ',"Best" hat\n').replace('"Best" hat', "note", 1),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, caplog, form):
    sessions = read(SAVED_FORMS[form])
    assert by_id(sessions) == {"s1": ["a", "b"], "s2": ["c", "a"]}
    assert (sessions.times - 1_700_000_000).tolist() == [0, 60, 100, 200]
    assert not warnings(caplog)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_named(read, encoding):
    assert list(read("session,item\n1,crème\n".encode(encoding), encoding=encoding)) == [["crème"]]


@pytest.mark.parametrize(
    "ids",
    [
        ["7", "007", "0", "+7", "-7", "1e3"],
        ["9223372036854775807", "9223372036854775806", "12345678901234567890123"],
        ["Na", "Nan", "nullable", "true"],
        ["crème", "Crème", "creme", "靴", '12" pizza'],
        ["7.0", "7.5", "7.50", "7"],
        ["1", "2000000000", "5"],
        ["x^a", "x"],
    ],
)
def test_ids_stay_whole(read, ids):
    assert by_id(read("session,item\n" + "".join(f"{each},{each}\n" for each in ids))) == {each: [each] for each in ids}


def test_whole_numbers_that_pandas_wrote_as_floats_are_restored(read):
    assert by_id(read("session,item\n1.0,7.0\n1,7\n1.0,80.0\n")) == {"1": ["7", "7", "80"]}


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-14T10:00:00Z",
        "2024-03-14 10:00",
        "2024-03-14T12:00:00.000+02:00",
        "2024-03-14 05:00:00 -0500",
        "2024-03-14 10:00:00 UTC",
        "20240314T100000Z",
        "20240314100000",
        "14.03.2024 10:00",
        "3/14/2024 10:00:00 AM",
        "14 Mar 2024 10:00",
        "1710410400",
        "1710410400.0",
        "1710410400000",
        "1710410400000000",
        "1710410400000000000",
    ],
)
def test_times_as_people_write_them(read, written):
    assert read(with_times(written)).times.tolist() == [as_seconds(written)] == [TEN_O_CLOCK]


@pytest.mark.parametrize(
    ("written", "time_format"), [("03/14/24 10h00", "%m/%d/%y %Hh%M"), ("45365.4166666667", "spreadsheet")]
)
def test_a_time_format_settles_the_rest(read, written, time_format):
    assert read(with_times(written), time_format=time_format).times.tolist() == [TEN_O_CLOCK]
    assert as_seconds(written, time_format) == as_seconds("2024-03-14T10:00Z", time_format) == TEN_O_CLOCK


def test_zones_and_units_may_be_mixed(read):
    times = ["2024-03-14T10:00:03Z", "1710410402000", "2024-03-14T12:00:01+02:00", "1710410400"]
    assert list(read(with_times(*times))) == [["i3", "i2", "i1", "i0"]]


def test_one_nanosecond_decides_the_order(read):
    assert list(read(with_times(1710410400000000002, 1710410400000000001))) == [["i1", "i0"]]


def test_one_late_date_settles_day_and_month_for_the_whole_log(read, monkeypatch):
    monkeypatch.setattr(text_lines, "BLOCK_CHARACTERS", 50)
    times = read(with_times(*["01/03/2024 10:00"] * 200, "14/03/2024 10:00")).times
    assert (times[0], times[-1]) == (TEN_O_CLOCK - 13 * 86_400, TEN_O_CLOCK)


def test_a_date_and_a_clock_in_two_columns_are_joined(read):
    assert read("session,item,date,time\n1,a,2024-03-14,10:00:00\n").times.tolist() == [TEN_O_CLOCK]
    assert read("session,item,d,t\n1,a,2024-03-14,10:00\n", time="d,t").times.tolist() == [TEN_O_CLOCK]


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_epoch_seconds(ticks):
    assert epoch_seconds(1_700_000_000 * ticks) == 1_700_000_000


@pytest.mark.parametrize("position", ["1200", "1200.0", '"1,200"', "1\u00a0200", "1.2E+03"])
def test_positions_are_numbers_and_break_ties_in_time(read, position):
    log = f"session,item,position,date\n1,b,{position},2024-03-14\n1,c,1,2024-03-15\n1,a,900,2024-03-14\n"
    assert list(read(log)) == [["a", "b", "c"]]
    assert list(read(log, time="none")) == [["c", "a", "b"]]


def test_an_unreadable_position_matters_only_in_a_tie(read, caplog):
    assert list(read("session,item,time,order\n1,b,2,ORD-1\n1,a,1,ORD-1\n")) == [["a", "b"]]
    assert not warnings(caplog)
    assert list(read("session,item,time,order\n1,c,1,?\n1,b,1,2\n1,a,1,1\n")) == [["a", "b"]]
    assert "line 2 has no readable position" in warnings(caplog)[0]


@pytest.mark.parametrize("seed", range(12))
def test_any_log_reads_as_plain_sorting_would_have_it(read, monkeypatch, seed):
    """Small blocks, so that the two parsers and both ways of numbering ids meet in one file."""
    monkeypatch.setattr(text_lines, "BLOCK_CHARACTERS", 700)
    rng = random.Random(seed)
    owner = rng.choice(["session", "visitor"])
    items = ["1", "2", "30", rng.choice(["4", "2000000000", "04", "a,b", "two\nlines"])]
    clicks = [
        (str(rng.randrange(40)), rng.choices(items, [20, 20, 20, 1])[0], 900 * rng.randrange(20), rng.randrange(3))
        for _ in range(300)
    ]
    lines = [f'{who},"{item}",{1_700_000_000 + time},{step}\n' + "\n" * (step == 0) for who, item, time, step in clicks]
    sessions = read(f"{owner},item,time,position\n" + "".join(lines))

    expected, latest, visits = {}, {}, {}
    for who, item, time, _ in sorted(clicks, key=lambda click: click[2:]):
        visits[who] = visits.get(who, 0) + (who not in latest or time - latest[who] > 1800)
        latest[who] = time
        expected.setdefault(who if owner == "session" else f"{who}#{visits[who]}", []).append(item)
    assert by_id(sessions) == expected
    starts = sessions.times[sessions.offsets[:-1]].tolist()
    assert starts == sorted(starts)


def test_without_time_or_position_the_file_gives_the_order(read):
    assert list(read("session,item\n9,c\n1,b\n9,a\n")) == [["c", "a"], ["b"]]


def test_a_visitor_is_cut_after_more_than_the_idle_minutes(read):
    log = "visitor,item,time\nv,a,1700000000\nv,b,1700001800\nv,c,1700003601\n"
    assert by_id(read(log)) == {"v#1": ["a", "b"], "v#2": ["c"]}
    longer = read(log, idle_minutes=60)
    assert (list(longer), longer.reading.idle_minutes) == ([["a", "b", "c"]], 60)


def test_event_types_are_selected_and_remembered(read):
    log = "session,item,event\n1,a,view\n1,b,cart\n1,c,View\n"
    assert list(read(log)) == [["a", "b", "c"]]
    views = read(log, event_types=["view"])
    assert (list(views), views.reading.event_types) == ([["a", "c"]], ("view", "View"))
    assert list(read(log, reading=views.reading)) == [["a", "c"]]
    assert list(read(log, reading=views.reading, event_types=["cart"])) == [["b"]]
    with pytest.raises(RecokitError, match="--event-type one of 'view', 'cart'"):
        read(log, event_types=["buy"])


def test_an_item_has_the_last_category_that_the_log_gives_it(read):
    sessions = read("session,item,category\n1,a,hats\n1,b,\n2,a,caps\n2,a,\n")
    assert sessions.attributes.rows() == [("a", "caps"), ("b", None)]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("1700000009,1,", "no item id"),
        ("1700000009,,a", "no session id"),
        ("1700000009", "no item id"),
        ('1700000009,1,"a"b', "malformed"),
        ("1700000009,1,hats, red", "more fields than the header"),
        ("soon,1,a", "no readable time"),
        ("0,1,a", "no readable time"),
        ("9999-12-31,1,a", "no readable time"),
    ],
)
def test_unusable_rows_are_counted_with_the_first_line(read, caplog, monkeypatch, row, fault):
    monkeypatch.setattr(text_lines, "BLOCK_CHARACTERS", 200)
    good = "1700000000,1,a\n"
    sessions = read("Title\n\ntime,session,item\n" + (good + "\n") * 100 + f"{row}\n{good}{row}\n")
    assert list(sessions) == [["a"] * 101]
    (warning,) = warnings(caplog)
    assert "left out 2 of 103 rows" in warning
    assert "line 204 " in warning
    assert fault in warning
