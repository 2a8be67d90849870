"""Recommendations."""

from typing import Annotated, Final, Self

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, model_validator

from app.api.access import needs
from app.api.context import Context
from app.api.fields import MAX_NUMBER, NO_NUL, Body, Id, Text, example
from app.config.limits import MAX_HISTORY, MAX_ID_LENGTH, MAX_N
from app.services.lists.recommend import ListRequest, Recommendations

PATH = "/v1/recommendations"
SCOPE: Final = "recommend"
INCLUDE_SEEN = "Seen items may be listed. A disliked one never is."

router = APIRouter(tags=["Recommendations"], dependencies=[needs(SCOPE)])

ItemIds = Annotated[list[Id], Field(max_length=MAX_HISTORY)]
# Templates write `exclude=` when there is nothing to leave out.
IdOrBlank = Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=NO_NUL)]


class RecommendationRequest(Body):
    model_config = example(
        {"user_id": "u-17", "n": 5, "exclude": ["film-9"]}, {"history": ["film-1", "film-2"]}
    )

    user_id: Id | None = None
    history: ItemIds | None = Field(
        None,
        description="Oldest first, and not stored. With `user_id`, it follows the stored events.",
    )
    n: int = Field(10, ge=1, le=MAX_N, strict=True)
    offset: int = Field(0, ge=0, le=MAX_NUMBER, strict=True)
    exclude: ItemIds | None = None
    candidates: ItemIds | None = Field(None, description="Rank only these items.")
    include_seen: bool = Field(False, strict=True, description=INCLUDE_SEEN)

    @model_validator(mode="after")
    def _for_one_person(self) -> Self:
        if self.user_id is None and self.history is None:
            raise ValueError("give user_id, history or both")
        return self


class UserQuery(BaseModel):
    user_id: Text = Field(examples=["u-17"])
    n: int = Field(10, ge=1, le=MAX_N)
    offset: int = Field(0, ge=0, le=MAX_NUMBER)
    include_seen: bool = Field(False, description=INCLUDE_SEEN)
    # No limit of its own: the server takes no URL long enough for MAX_HISTORY of them.
    exclude: list[IdOrBlank] = Field(
        default_factory=list,
        fail_fast=True,
        description="An item to leave out. Repeat it for more: a comma is part of an id.",
    )


@router.get(PATH, response_model=Recommendations)
async def get_recommendations(context: Context, query: Annotated[UserQuery, Query()]) -> Response:
    """The best items for the user. An unknown or erased user gets those wanted now."""
    request = ListRequest(
        query.user_id,
        n=query.n,
        offset=query.offset,
        exclude=query.exclude,
        include_seen=query.include_seen,
    )
    return await _answer(context, request)


@router.post(PATH, response_model=Recommendations)
async def query_recommendations(context: Context, body: RecommendationRequest) -> Response:
    """The same for a user, a history or both, with items to leave out or to choose from."""
    request = ListRequest(
        body.user_id,
        body.history or (),
        body.n,
        body.offset,
        body.exclude or (),
        body.candidates,
        body.include_seen,
    )
    return await _answer(context, request)


async def _answer(context: Context, request: ListRequest) -> Response:
    return Response(await context.recommender.as_json(request), media_type="application/json")
