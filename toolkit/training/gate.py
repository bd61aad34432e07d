"""The one gate before a model takes another's place, which refuses a model that is clearly worse.

A score on sessions that a model has learned flatters it. So the old model is never scored on those: it stands on
the validation that was recorded when it was trained.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from recokit.data.batch import Batch
from recokit.errors import RecokitError
from recokit.evaluation.metrics import metrics, standing
from recokit.support.arrays import Ints, needed_for
from recokit.training.validation import held_out_ranks, split_off

if TYPE_CHECKING:
    from recokit.storage.model_files import Trained

PROBE_EXAMPLES = 5000
NEWEST = 0.2  # the share of a model's sessions that stand for the traffic that it serves
CLEARLY_WORSE = 0.8  # of the other model's merit; encoders and seeds differ by far less
COLLAPSE = 0.5  # of the old model's validation; one day and the next differ by less
SPREAD = 70  # about the most that the merit of single examples deviates
FEWEST_EXAMPLES = 100  # that can show a model to be good
MOST = 0.5  # of a set of sessions or clicks


class Score(NamedTuple):
    hits: float  # P@20
    mrr: float  # MRR@20
    examples: int

    @classmethod
    def of(cls, ranks: Ints) -> Self:
        figures = metrics(ranks)
        return cls(figures["P@20"], figures["MRR@20"], len(ranks))

    @classmethod
    def validated(cls, report: dict[str, Any], row: str = "model") -> Self | None:
        validation = report.get("validation", {})
        if row not in validation:
            return None
        return cls(validation[row]["P@20"], validation[row]["MRR@20"], validation["examples"])

    @property
    def merit(self) -> float:
        return self.hits + self.mrr

    def is_below(self, share: float, other: "Score") -> bool:
        """By more than a standard error."""
        error = SPREAD * (1 / self.examples + share**2 / other.examples) ** 0.5
        return bool(self.merit + error < share * other.merit)

    def __str__(self) -> str:
        return f"P@20 {self.hits:.2f}, MRR@20 {self.mrr:.2f}"


def probe(sessions: Batch) -> Batch:
    return sessions.sample(PROBE_EXAMPLES, np.random.default_rng(0))


def check_warm_start(new: Ints, old: Ints, old_report: dict[str, Any]) -> None:
    """From both models' ranks on the same new sessions. Neither has seen them, so even a small loss counts."""
    if standing(new, old) < 0:
        _refuse(f"on the newest sessions, which neither saw, it gets {Score.of(new)} and the old one {Score.of(old)}")
    _refuse_collapse(Score.of(new), Score.validated(old_report))


def check_replacement(new: "Trained", old: "Trained") -> None:
    """The new model must serve the old one's traffic about as well, or else show that the traffic has moved on."""
    usual, traffic = Score.validated(old.report), _newest(old)
    if usual is None or not traffic.examples:  # nothing says that the old model is any good
        return
    kept = Score.of(held_out_ranks(new.pipeline, probe(traffic)))
    if not kept.is_below(CLEARLY_WORSE, usual):
        return
    loss = f"on the old model's newest sessions it gets {kept}, where the old one was validated at {usual}"
    own = Score.validated(new.report)
    if own is None or own.examples < min(FEWEST_EXAMPLES, usual.examples / 2):
        _refuse(f"{loss}, and its log is too small to make up for that")
    if not _has_newer_sessions(new, old):
        _refuse(f"{loss}, and its log has no newer sessions")
    if _renames_items(new, old):
        _refuse(f"{loss}, and its log has other item ids for the same days")
    _refuse_collapse(_best(new.report), _best(old.report))
    if not _continues(new, old, len(traffic)):
        rival = Score.of(held_out_ranks(old.pipeline, probe(_last(new.history, own.examples))))
        if own.is_below(CLEARLY_WORSE, rival):
            _refuse(f"on the newest sessions, which neither saw, it gets {own} and the old one {rival}")


def shortfall(report: dict[str, Any]) -> str | None:
    """What to tell of a model that does not beat popularity."""
    model, popular = _best(report), Score.validated(report, "popularity")
    if model is None or popular is None or popular.is_below(1, model):
        return None
    return (
        f"This model does not beat popularity: on {model.examples:,} held-out examples it gets {model}, and the most "
        f"popular items get {popular}. Check the columns with `recokit inspect`, or train on a longer log."
    )


def _refuse_collapse(own: Score | None, usual: Score | None) -> None:
    """Broken data spoils the held-out sessions too, and then the old model looks no better on them than the new."""
    if own and usual and own.is_below(COLLAPSE, usual):
        _refuse(f"on its newest sessions it gets {own}, where the old one had {usual} on its own")


def _refuse(reason: str) -> NoReturn:
    raise RecokitError(f"the new model is worse, so it is not published: {reason}; check the log, or add --force")


def _best(report: dict[str, Any]) -> Score | None:
    """Frozen or learning. Where the catalogue turns over, the first depends on the hour at which the log ends."""
    scores = (Score.validated(report, row) for row in ("model", "model, learning"))
    return max(filter(None, scores), key=lambda score: score.merit, default=None)


def _newest(model: "Trained") -> Batch:
    return split_off(model.history, NEWEST)[1]


def _last(sessions: Batch, examples: int) -> Batch:
    return sessions.split(needed_for(examples, sessions.lengths[::-1] - 1))[1]


def _has_newer_sessions(new: "Trained", old: "Trained") -> bool:
    if new.until is None or old.until is None:
        return new.seen[-1] not in old.seen
    return new.until > old.until


def _renames_items(new: "Trained", old: "Trained") -> bool:
    """As when the wrong column is read for the item, or an export changes how it writes ids."""
    if old.until is None:
        return False
    times = new.history["time"]
    same_days = new.history.only((times <= old.until) & (times >= np.fmin.reduce(old.history["time"])))
    is_known = same_days.on(old.pipeline.catalogue)["item"] < len(old.pipeline.catalogue)
    return bool(np.count_nonzero(is_known) < MOST * len(is_known))


def _continues(new: "Trained", old: "Trained", newest: int) -> bool:
    """The same log, grown or moved on. The old model has then learned much of what the new one held out."""
    has_newest = np.isin(old.seen[-newest:], new.seen).mean() > MOST
    return bool(has_newest and len(new.history) > MOST * len(old.history))
