"""Goes on from a trained model with newer sessions, and refuses a result that is worse."""

from copy import copy
from zlib import crc32

import numpy as np

from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.metrics import metrics, sentence, standing
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import Ints, ranges
from recokit.training.fitting import Report, absorb, build_index, hold_out, validation_report
from recokit.training.validation import held_out_ranks, popular_ranks

GATE_EXAMPLES = 5000
COLLAPSE = 0.5  # of the P@20 that the old model had on its own validation


def fingerprints(sessions: Sessions) -> Ints:
    """[sessions]: a number for each, from its clicks and its start time or else its id, to know it again."""
    codes = np.array([crc32(item.encode(errors="replace")) for item in sessions.item_ids], np.int64)
    places = ranges(np.ones(len(sessions), np.int64), sessions.lengths)
    clicks = np.add.reduceat(codes[sessions.items] * (places * 0x9E3779B97F4A7C1 | 1), sessions.offsets[:-1])
    if sessions.times is None:
        marks = np.fromiter((crc32(name.encode()) for name in sessions.session_ids), np.int64, len(sessions))
    else:
        marks = (1000 * sessions.times[sessions.offsets[:-1]]).astype(np.int64)
    marks ^= clicks
    return marks


def warm_start(old: Pipeline, old_report: Report, sessions: Sessions) -> tuple[Pipeline, Report]:
    """`old` is left as it is. Its reranker carries over: it reads scores and counts, never ids."""
    fresh, held = hold_out(sessions, old.recipe.training.validation)
    if not held.examples:
        raise RecokitError(f"{sessions.examples} new examples are too few to check a retrain on: wait for more")
    new = old.with_own_counts()
    new.network = old.network and old.network.copy()
    absorb(new, fresh, "new sessions")
    probe = held.sample(GATE_EXAMPLES, np.random.default_rng(0))
    located = new.catalogue.locate(probe)
    before = held_out_ranks(copy(old).searching_exactly(), old.catalogue.locate(probe))
    after = held_out_ranks(new.searching_exactly(), located)
    _refuse_if_worse(after, before, old_report.get("validation", {}).get("model", {}).get("P@20", 0))
    ranks = {"popularity": popular_ranks(new.counts, located), "previous model": before, "model": after}
    report = {
        "sessions": old_report["sessions"] + len(sessions),
        "examples": old_report["examples"] + sessions.examples,
        "curve": [],
        "validation": validation_report(ranks),
    }
    absorb(new, held, "newest sessions")
    build_index(new, sessions)
    return new, report


def _refuse_if_worse(new: Ints, old: Ints, usual: float) -> None:
    """`usual` is the P@20 that the old model had on its own validation."""
    comparison = f"on the newest sessions, which neither saw, the retrained model gets {sentence(new)}"
    refusal = "so it is not published: check the new log, or train without --from"
    if standing(new, old) < 0:
        raise RecokitError(f"{comparison} and the old {sentence(old)}, {refusal}")
    # Broken data spoils the held-out sessions too, and then the old model looks no better than the new one.
    if metrics(new)["P@20"] + 200 / len(new) ** 0.5 < COLLAPSE * usual:
        raise RecokitError(f"{comparison} where the old one had P@20 {usual:.2f} on its own data, {refusal}")
