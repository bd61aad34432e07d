"""An erased session leaves nothing behind."""

import random

from feed import MINUTE, Feed
from serving import offline, random_clicks

pytest_plugins = ["serving_fixtures"]


def test_odd_ids_stay_text_and_a_tombstone_erases(knn, state_url):
    feed, odd = Feed(knn, state_url, learn=True), "\0'; DROP TABLE recokit_sessions; -- é%s"
    feed([(odd, odd), ("kept", "i1")])
    assert feed.items(odd) == [odd] and feed.journaled() == [odd, "i1"]
    feed([(odd, None)])
    assert feed.stored() == {"kept"} and feed.journaled() == ["i1"]


def test_every_earlier_visit_goes_too_even_when_the_session_was_purged(knn, state_url, wall_clock):
    feed = Feed(knn, state_url, learn=True)
    Feed(knn, state_url, group="other", learn=True)([("s", "i9")])
    for visit in range(3):
        feed([("s", "i1", 90 * MINUTE * visit), ("kept", "i2", 90 * MINUTE * visit)])
        wall_clock.advance(90 * MINUTE)
        feed.purge()
    frozen = Feed(knn, state_url)
    frozen.engine.erase(frozen.state, "s")
    assert feed.journaled() == ["i9", "i2", "i2", "i2"]


def test_a_tombstone_erases_only_what_came_before_it(knn, state_url):
    feed = Feed(knn, state_url, learn=True)
    feed([("s", "i1")])
    feed([("s", "i2"), ("s", None), ("s", "i3"), ("never seen", None)])
    assert feed.stored() == {"s"} and feed.items("s") == feed.journaled() == ["i3"]


def test_a_restart_has_learned_nothing_of_an_erased_session(knn, state_url):
    clicks = random_clicks(100, sessions=4)
    Feed(knn, state_url, learn=True)([*clicks, ("s0", None)])
    others = [*(click for click in clicks if click[0] != "s0"), ("t", "i1")]
    assert Feed(knn, state_url, learn=True)(others[-1:]) == offline(knn, others, learn=True)[-1:]


def test_sqlite_keeps_no_readable_copy(knn, tmp_path):
    # Enough rows that grow and move: a few then leave copies that `secure_delete` does not reach.
    feed, chance = Feed(knn, f"sqlite:///{tmp_path}/state.db", learn=True), random.Random(0)
    names = [f"visitor-{chance.getrandbits(40):010x}" for _ in range(2000)]
    for _ in range(4):
        feed([(name, f"seen by {name}") for name in chance.sample(names, len(names))])
    feed([(name, None) for name in names[::2]])
    feed.tidy()
    on_disk = b"".join(file.read_bytes() for file in tmp_path.glob("state.db*"))
    assert [name for name in names if name.encode() in on_disk] == names[1::2]
