"""Sessions as a caller gives them, and the generated shop."""

from collections import Counter

import pytest

import recokit
from recokit.data.demo import COMPLEMENTS, NEW_COLOUR
from recokit.data.sessions import Click, Reading, Sessions, as_clicks

NOON = 1_700_000_000


@pytest.mark.parametrize("known", [(), {"7"}])
def test_ids_mappings_and_clicks_are_cleaned_alike(known):
    given = [
        {"item_id": 7.0, "event_type": "Cart", "timestamp": "2023-11-14T22:13:20Z"},
        Click(" 7", "cart", float(NOON)),
        Click("7", "Cart", float(NOON)),
        Click("7", "cart", NOON * 1000.0),
        Click("7", "cart", float(NOON)),
        Click("7", "remove"),
        "(not set)",
    ]
    reading = Reading(event_types=("Cart",), time_format="spreadsheet")
    assert as_clicks(given, "session", reading, known) == [Click("7", "cart", NOON)] * 5


def test_a_bare_id_is_a_view_at_its_neighbours_time():
    sessions = Sessions.from_lists([["a", Click("b", "cart", NOON), "c"]])
    assert sessions.clicks(0) == [("a", "view", NOON), ("b", "cart", NOON), ("c", "view", NOON)]
    assert Sessions.from_lists([["a"]]).clicks(0) == [Click("a")]


def test_the_generated_shop_has_what_is_planted(shop):
    unclicked = set(recokit.demo_items()["item_id"]) - set(shop.item_ids)
    assert len(unclicked) == 16 and all(item.startswith(NEW_COLOUR) for item in unclicked)
    purchases = Counter()
    for session in map(shop.clicks, range(len(shop))):
        bought = [click.item_id.split(" ", 1) for click in session if click.event_type == "purchase"]
        purchases[len(bought)] += 1
        if len(bought) == 2:
            assert bought[1] == [bought[0][0], COMPLEMENTS[bought[0][1]]]
    assert purchases[2] > purchases[1] > 100
