"""What requests ask of the model. Requests with an equal question are answered in one batch."""

from dataclasses import dataclass
from itertools import chain, islice, starmap
from typing import Any

import msgspec
from starlette.exceptions import HTTPException

from recokit.adapters.engine import Engine
from recokit.adapters.http.messages import RankRequest, SimilarRequest
from recokit.adapters.records.messages import Scored
from recokit.adapters.state.store import State
from recokit.data.sessions import Click
from recokit.errors import RecokitError
from recokit.filters import Mode
from recokit.ranking.rules import Rules

Session = list[str] | list[Click]
Reply = dict[str, Any]

_RULES = frozenset({"category", "block", "allow", "min_price", "max_price", "max_per", "boost"})


def own_rules(request: Any) -> dict[str, Any]:
    """The arguments of `Rules` that a request gives."""
    if not (names := _RULES & request.model_fields_set):
        return {}
    given = {name: getattr(request, name) for name in sorted(names)}
    return {"categories" if name == "category" else name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Recommend:
    engine: Engine
    k: int
    exclude: Mode
    goal: str | None
    rules: bytes  # the request's own, as JSON so that they can be compared

    def __call__(self, sessions: list[Session]) -> list[Reply]:
        model, rules = self.engine.live.model, _within_servers(self.engine, msgspec.json.decode(self.rules))
        answers = model.recommend_batch(sessions, self.k, exclude=self.exclude, rules=rules, goal=self.goal)
        self.engine.metrics.count_answers(answers, self.k, model.version)
        return [_reply(answer, model.version) | {"fallback": answer.fallback} for answer in answers]


@dataclass(frozen=True)
class Store:
    """Several requests' events share a transaction, which costs far more than an event does."""

    engine: Engine
    state: State
    k: int
    goal: str | None

    def __call__(self, requests: list[list[bytes]]) -> list[list[bytes] | RecokitError]:
        try:
            answers = iter(self.engine.post(self.state, list(chain.from_iterable(requests)), self.k, self.goal))
        except RecokitError as error:  # nothing was stored, and only the request with the bad event should fail
            return [error] if len(requests) == 1 else [self([events])[0] for events in requests]
        return [list(islice(answers, len(events))) for events in requests]


def rank(engine: Engine, session: Session, request: RankRequest) -> Reply:
    model, rules = engine.live.model, _within_servers(engine, own_rules(request))
    answer = model.rank(session, request.candidates, rules=rules, goal=request.goal or engine.live.goal)
    return _reply(answer, model.version)


def similar(engine: Engine, request: SimilarRequest) -> Reply:
    model, rules = engine.live.model, _within_servers(engine, own_rules(request))
    if request.item_id not in model:
        raise HTTPException(404, f"the model does not know the item {request.item_id!r}")
    return _reply(model.similar_items(request.item_id, request.k, rules=rules), model.version)


def _within_servers(engine: Engine, own: dict[str, Any]) -> Rules | None:
    servers = engine.live.stock.rules
    return Rules(**own, within=servers) if own else servers


def _reply(answer: list[tuple[str, float]], model: str) -> Reply:
    return {"recommendations": list(starmap(Scored, answer)), "model": model}
