"""What is held out must be as new to the model as tomorrow's clicks will be."""

import pytest

import recokit
from recokit.data.sessions import Click
from recokit.training.validation import hold_out

START = 1.7e9


def visit(start, *items, pause=1):
    return [Click(item, None, START + start + pause * place) for place, item in enumerate(items)]


def log_with_a_straggler(start=0):
    """The first visit comes back on the last day, for an item that has only just arrived, and for a rare one."""
    straggler = [*visit(start, "a", "b"), *visit(start + 990, "arrival", "rare")]
    usual = [visit(start + 10 * number, "a", "b") for number in range(1, 80)]
    return [straggler, *usual, *(visit(start + 10 * number, "a", "arrival") for number in range(80, 100))]


def test_older_sessions_stop_where_the_held_out_ones_begin():
    older, held = hold_out(recokit.Sessions.from_lists(log_with_a_straggler()), 0.2)
    assert list(older) == [["a", "b"]] * 80
    assert list(held) == [["a", "arrival"]] * 20


def test_sessions_that_all_overlap_stay_whole():
    sessions = recokit.Sessions.from_lists(visit(number, "a", "b", "c", pause=1000) for number in range(100))
    older, held = hold_out(sessions, 0.2)
    assert [*older, *held] == list(sessions)


@pytest.mark.parametrize("encoder", ["none", pytest.param("transformer", marks=pytest.mark.slow)])
def test_the_clicks_that_were_cut_off_are_learned_in_the_end(encoder):
    small = {"network": {"width": 8}, "training": {"epochs": 1}}
    model = recokit.Recommender(encoder=encoder, **small).fit(log_with_a_straggler())
    assert next(iter(model.history)) == ["a", "b", "arrival", "rare"]
    newer = model.warm_start(log_with_a_straggler(start=5000), force=True)
    assert list(newer.history) == 2 * list(model.history)
