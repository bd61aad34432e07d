"""What an HTTP client sends and gets. OpenAPI is generated from these."""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictFloat,
    StrictInt,
    Tag,
    model_validator,
)

from recokit.adapters.records.clicks import MAX_ID_BYTES
from recokit.adapters.running.reload import MAX_K
from recokit.data.ids import as_id
from recokit.filters import Mode

MAX_ITEMS = 1000
MAX_ATTRIBUTES = 8


def _as_text(value: object) -> str:
    """Text stays as it is written: only the model can tell whether 7.0 is a name or a number."""
    return value if isinstance(value, str) else as_id(value)


def _json_type(value: object) -> str:
    """Picks a union's member, so that an error speaks of that member alone."""
    return "object" if isinstance(value, dict) else "list" if isinstance(value, list) else "value"


def _by_type(expected: str) -> Discriminator:
    return Discriminator(_json_type, custom_error_type="wrong_type", custom_error_message=f"give {expected}")


Name = Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES)]
Id = Annotated[Name, BeforeValidator(_as_text, json_schema_input_type=str | int)]
Ids = Annotated[list[Id], Field(max_length=MAX_ITEMS, fail_fast=True)]


class Click(BaseModel):
    item_id: Id
    event_type: Id | None = Field(None, description="Such as view, cart or purchase. Default: a view")
    timestamp: StrictFloat | Name | None = Field(None, description="An epoch time, or ISO 8601")


class Event(Click):
    session_id: Id


IdOrClick = Annotated[Annotated[Id, Tag("value")] | Annotated[Click, Tag("object")], _by_type("an id or an object")]
Clicks = Annotated[
    # The usual list, of text alone, is tried first: it needs no Python.
    Annotated[list[Name], Field(max_length=MAX_ITEMS, fail_fast=True), Tag("value")]
    | Annotated[list[IdOrClick], Field(max_length=MAX_ITEMS, fail_fast=True), Tag("list")],
    Field(union_mode="left_to_right"),
]
Factors = Annotated[dict[Name, StrictFloat], Field(max_length=MAX_ITEMS)]
Boost = Annotated[
    Annotated[StrictFloat, Tag("value")] | Annotated[Factors, Tag("object")], _by_type("a factor or an object")
]
Exclude = Annotated[Annotated[Mode, Tag("value")] | Annotated[Ids, Tag("list")], _by_type("a mode or a list of ids")]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Narrowing(Request):
    """A request can narrow the server's own rules, but never lift them."""

    k: int = Field(20, ge=1, le=MAX_K)
    category: Ids | None = Field(None, description="Recommend only from these categories")
    block: Ids | None = Field(None, description="Never recommend these items")
    allow: Ids | None = Field(None, description="Recommend only these items")
    min_price: float | None = Field(None, allow_inf_nan=False)
    max_price: float | None = Field(None, allow_inf_nan=False)


class SessionRequest(Request):
    items: Clicks | None = Field(None, description="The session's clicks, oldest first")
    session_id: Id | None = Field(None, description="Or a session that /events or the stream has stored")
    goal: Name | None = Field(None, description="An event type that the model was trained to aim at, such as purchase")
    boost: dict[Name, Boost] | None = Field(
        None, max_length=MAX_ITEMS, description='Multiplies scores, such as {"sku-4": 3, "brand": {"acme": 1.5}}'
    )

    @model_validator(mode="after")
    def _one_session(self) -> Self:
        if (self.items is None) == (self.session_id is None):
            raise ValueError("give either items or session_id")
        return self


class RecommendRequest(Narrowing, SessionRequest):
    exclude: Exclude | None = Field(
        None, description="current: the last item and what was bought; seen: all of the session's; or a list of ids"
    )
    max_per: dict[Name, StrictInt] | None = Field(
        None, max_length=MAX_ATTRIBUTES, description='The most items of one value, such as {"brand": 2}'
    )


class RankRequest(SessionRequest):
    candidates: Ids = Field(description="The items to put in order")


class SimilarRequest(Narrowing):
    item_id: Id


class EventOptions(Request):
    k: int = Field(20, ge=1, le=MAX_K)
    goal: Name | None = None


class EraseRequest(Request):
    session_id: Id


class Recommendation(BaseModel):
    item_id: str
    score: float


class Ranking(BaseModel):
    recommendations: list[Recommendation]
    model: str = Field(description="The version of the model that answered")


class Recommendations(Ranking):
    fallback: bool = Field(description="The model knew nothing of the session, so these are popular items")


class EventAnswer(Recommendations):
    session_id: str
    item_id: str
