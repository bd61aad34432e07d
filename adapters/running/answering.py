"""Putting a batch's questions to the model."""

from collections.abc import Sequence
from functools import partial
from itertools import starmap
from typing import NamedTuple

import msgspec

from recokit.adapters.records import messages
from recokit.adapters.running.reload import Live
from recokit.adapters.state.turn import Question
from recokit.ranking.answers import Answer

_encode = msgspec.json.Encoder().encode


class Answered(NamedTuple):
    questions: Sequence[Question]
    answers: list[Answer]  # beside the questions
    k: int
    model: str
    unknown: int  # clicks on items that the model did not know before the batch

    def as_json(self, with_source: bool) -> list[tuple[str, bytes]]:
        """(session id, JSON) for each question."""
        encoded = []
        for (event, session, _, _), answer in zip(self.questions, self.answers, strict=True):
            scored, source = list(starmap(messages.Scored, answer)), event.source if with_source else None
            fallback = answer.fallback
            message = messages.Answer(event.session, session[-1].item_id, scored, self.model, fallback, source)
            encoded.append((event.session, _encode(message)))
        return encoded


def answer(live: Live, questions: Sequence[Question], k: int, goal: str | None, learn: bool) -> Answered:
    """With `learn`, each question that has a key is learned, in order, before it is answered."""
    model = live.model
    unknown = sum(question.session[-1].item_id not in model for question in questions)
    ask = partial(model.recommend_batch, k=k, exclude=live.filters.live_exclude, rules=live.stock.rules, goal=goal)
    keys = {place: each.key for place, each in enumerate(questions) if learn and each.key is not None}
    answers: dict[int, Answer] = {}
    if keys:
        answers.update(
            zip(keys, ask([questions[place].session for place in keys], learn=[*keys.values()]), strict=True)
        )
    if others := [place for place in range(len(questions)) if place not in keys]:
        answers.update(zip(others, ask([questions[place].session for place in others]), strict=True))
    return Answered(questions, [answers[place] for place in range(len(questions))], k, model.version, unknown)
