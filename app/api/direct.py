"""The short way for the busiest route, past FastAPI's routing and its dependency solver.

Those take nearly as long as the ranking. Whatever is to be refused goes the usual way.
"""

from typing import cast
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.context import ApiContext
from app.api.queries import QueryRule
from app.api.routes.recommendations import PATH, SCOPE, UserQuery, get_recommendations, router

_ROUTE = cast(APIRoute, router.routes[0])
_RULE = QueryRule(_ROUTE)
_REPEATED = {"exclude", "category"}


class DirectRecommendations:
    """Goes inside `RequestMiddleware`, which has checked the key."""

    def __init__(self, app: ASGIApp, context: ApiContext) -> None:
        self._app = app
        self._context = context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        query = _acceptable_query(scope)
        if query is None:
            await self._app(scope, receive, send)
            return
        scope["route"] = _ROUTE
        answer = await get_recommendations(self._context, query)
        await answer(scope, receive, send)


def _acceptable_query(scope: Scope) -> UserQuery | None:
    if scope.get("method") != "GET" or scope["path"] != PATH:
        return None
    if not scope["state"]["caller"].may(SCOPE):
        return None
    fields = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    given: dict[str, str | list[str]] = dict(fields)
    for repeated in given.keys() & _REPEATED:
        given[repeated] = [value for name, value in fields if name == repeated]
    try:
        _RULE.check([name for name, _ in fields])
        return UserQuery.model_validate(given)
    except (RequestValidationError, ValidationError):
        return None
