"""The short way for the busiest route, past FastAPI's routing and its dependency solver.

Those take nearly as long as the ranking. Whatever is to be refused goes the usual way.
"""

from urllib.parse import parse_qsl

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.context import ApiContext
from app.api.routes.recommendations import PATH, SCOPE, UserQuery, get_recommendations, router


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
        scope["route"] = router.routes[0]
        body = to_json(await get_recommendations(self._context, query))
        headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _acceptable_query(scope: Scope) -> UserQuery | None:
    if scope.get("method") != "GET" or scope["path"] != PATH:
        return None
    if not scope["state"]["caller"].may(SCOPE):
        return None
    fields = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    try:
        return UserQuery.model_validate(dict(fields))
    except ValidationError:
        return None
