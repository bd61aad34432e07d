"""The contract tests that every plugin should pass, the built-in ones included.

@pytest.mark.parametrize("check", recokit.testing.checks("encoder"))
def test_contract(check):
    check(MyEncoder())
"""

from collections.abc import Callable
from typing import Any

from recokit.testing import parts, slots
from recokit.testing.slots import planted

__all__ = ["checks", "planted"]

Check = Callable[[Any], None]

_IN_A_MODEL: list[Check] = [slots.learns_a_planted_pattern, slots.ignores_the_rest_of_the_batch, slots.survives_saving]
_OF_A_PART: list[Check] = [
    parts.copes_with_any_session,
    parts.answers_each_session_alone,
    parts.answers_the_same_after_loading,
    parts.observes_on_its_own_copy,
    parts.answers_as_of_each_moment,
]
_CHECKS: dict[str, list[Check]] = {
    "embedder": [slots.repeats_with_its_seed, *_IN_A_MODEL],
    "encoder": [slots.sees_no_later_click, *_IN_A_MODEL],
    "retriever": [slots.finds_the_best_allowed_items, *_IN_A_MODEL],
    "reranker": _IN_A_MODEL,
    "source": _OF_A_PART,
    "feature": _OF_A_PART,
}


def checks(kind: str) -> list[Check]:
    """Each takes a configured plugin of this kind, and raises AssertionError if it breaks the contract."""
    return list(_CHECKS[kind])
