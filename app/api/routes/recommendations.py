"""Recommendations."""

from typing import Annotated, Final, Self

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, model_validator

from app.api.access import needs
from app.api.context import Context
from app.api.fields import MAX_NUMBER, NO_NUL, Body, Id, Text, exactly_one, example
from app.config.limits import MAX_HISTORY, MAX_ID_LENGTH, MAX_N
from app.services.lists.recommend import ListRequest, Recommendations

PATH = "/v1/recommendations"
SCOPE: Final = "recommend"

router = APIRouter(tags=["Recommendations"], dependencies=[needs(SCOPE)])

ItemIds = Annotated[list[Id], Field(max_length=MAX_HISTORY)]
# Templates write `exclude=` when there is nothing to leave out.
IdOrBlank = Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=NO_NUL)]


class RecommendationRequest(Body):
    model_config = example(
        {"user_id": "u-17", "n": 5, "exclude": ["film-9"]}, {"history": ["film-1", "film-2"]}
    )

    user_id: Id | None = None
    history: ItemIds | None = Field(None, description="An anonymous visitor's items. Not stored.")
    n: int = Field(10, ge=1, le=MAX_N, strict=True)
    offset: int = Field(0, ge=0, le=MAX_NUMBER, strict=True)
    exclude: ItemIds | None = None
    candidates: ItemIds | None = Field(None, description="Rank only these items.")

    @model_validator(mode="after")
    def _for_one_person(self) -> Self:
        exactly_one(self, "user_id", "history")
        return self


class UserQuery(BaseModel):
    user_id: Text = Field(examples=["u-17"])
    n: int = Field(10, ge=1, le=MAX_N)
    offset: int = Field(0, ge=0, le=MAX_NUMBER)
    # No limit of its own: the server takes no URL long enough for MAX_HISTORY of them.
    exclude: list[IdOrBlank] = Field(
        default_factory=list,
        fail_fast=True,
        description="An item to leave out. Repeat it for more: a comma is part of an id.",
    )


@router.get(PATH, response_model=Recommendations)
async def get_recommendations(context: Context, query: Annotated[UserQuery, Query()]) -> Response:
    """The best items that the user has not seen. An unknown or erased user gets popular ones."""
    request = ListRequest(query.user_id, n=query.n, offset=query.offset, exclude=query.exclude)
    return await _answer(context, request)


@router.post(PATH, response_model=Recommendations)
async def query_recommendations(context: Context, body: RecommendationRequest) -> Response:
    """The same for a user or an anonymous history, with items to leave out or to choose from."""
    request = ListRequest(
        body.user_id, body.history or (), body.n, body.offset, body.exclude or (), body.candidates
    )
    return await _answer(context, request)


async def _answer(context: Context, request: ListRequest) -> Response:
    return Response(await context.recommender.as_json(request), media_type="application/json")
