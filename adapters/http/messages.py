"""What an HTTP client sends and gets. OpenAPI is generated from these."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from recokit.adapters.records.clicks import MAX_ID_BYTES
from recokit.adapters.running.reload import MAX_K
from recokit.data.sessions import as_id

MAX_ITEMS = 1000

Id = Annotated[
    str, Field(min_length=1, max_length=MAX_ID_BYTES), BeforeValidator(as_id, json_schema_input_type=str | int)
]
Ids = Annotated[list[Id], Field(max_length=MAX_ITEMS, fail_fast=True)]


class Narrowing(BaseModel):
    """A request can narrow the server's own rules, but never lift them."""

    model_config = ConfigDict(extra="forbid")

    k: int = Field(20, ge=1, le=MAX_K)
    category: Ids = Field(default_factory=list, description="Recommend only from these categories of the item table")
    block: Ids = Field(default_factory=list, description="Never recommend these items")
    allow: Ids | None = Field(None, description="Recommend only these items")


class RecommendRequest(Narrowing):
    items: Ids | None = Field(None, description="The session's clicks, oldest first")
    session_id: Id | None = Field(None, description="Or a session that the stream has stored")
    exclude: Literal["current", "seen"] | None = Field(None, description="Leave out the last item, or all seen ones")

    @model_validator(mode="after")
    def _one_session(self) -> Self:
        if (self.items is None) == (self.session_id is None):
            raise ValueError("give either items or session_id")
        return self


class SimilarRequest(Narrowing):
    item_id: Id


class Recommendation(BaseModel):
    item_id: str
    score: float


class Recommendations(BaseModel):
    recommendations: list[Recommendation]
    model: str = Field(description="The version of the model that answered")
