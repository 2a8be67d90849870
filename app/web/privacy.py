"""What the privacy page calls. No route takes a user id: the link alone says who is asking."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.routing import APIRoute
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from pydantic import StrictBool, model_validator

from app.api.context import Context
from app.api.fields import Body, ErasureId, Ids, Text, exactly_one
from app.config.keyring import Keyring
from app.services.erasure.subjects import Stance
from app.services.lists.recommend import Recommendations
from app.services.people import own_erasures
from app.services.people.export import UserExport, export_user
from app.services.people.own_erasures import PersonalErasure
from app.services.people.own_recommendations import recommend_own
from app.services.people.privacy_links import open_link
from app.services.proof.personal import prove
from app.services.proof.receipts import Stage
from app.services.proof.signatures import Signed

ACTOR = "privacy link"
# An open page asks once a second while it waits. Every write takes the lock that ingest needs.
READS = RateLimitItemPerMinute(240)
WRITES = RateLimitItemPerMinute(30)


class TokenChecker:
    """Checks a link's token, and counts requests by user, so that more links buy no more."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def admit(self, request: Request) -> str:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        link = open_link(self._keyring, token)
        if link is None:
            raise HTTPException(
                401, "This link has expired or is not complete.", {"WWW-Authenticate": "Bearer"}
            )
        limit = READS if request.method == "GET" else WRITES
        if not self._limiter.hit(limit, self._keyring.digest("users", link.user_id)):
            raise HTTPException(
                429, "That was a lot at once. Wait a minute, then try again.", {"Retry-After": "60"}
            )
        return link.user_id


class LinkedRoute(APIRoute):
    """Admits a request before its body is read, which a dependency cannot."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admit_and_handle(request: Request) -> Response:
            request.state.user_id = request.app.state.token_checker.admit(request)
            return await handle(request)

        return admit_and_handle


async def _user_id(request: Request) -> str:
    user_id: str = request.state.user_id
    return user_id


UserId = Annotated[str, Depends(_user_id)]

router = APIRouter(route_class=LinkedRoute)


class OwnErasure(Body):
    item_ids: Ids | None = None
    everything: Literal[True] | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        exactly_one(self, "item_ids", "everything")
        return self


class OwnStance(Body):
    objects: StrictBool


class Download(Body):
    format: Literal["json", "csv"]


@router.get("/privacy/data")
def read_own_data(context: Context, user_id: UserId) -> UserExport:
    return export_user(context.deployment, user_id, actor=None)


@router.post("/privacy/downloads", response_model=UserExport)
def download_own_data(context: Context, user_id: UserId, body: Download) -> UserExport | Response:
    held = export_user(context.deployment, user_id, ACTOR)
    return held if body.format == "json" else Response(held.as_csv(), media_type="text/csv")


@router.get("/privacy/recommendations")
async def read_own_recommendations(context: Context, user_id: UserId) -> Recommendations:
    return await recommend_own(context.deployment, context.recommender, user_id)


@router.get("/privacy/erasures")
def list_own_erasures(context: Context, user_id: UserId) -> list[PersonalErasure]:
    return own_erasures.erasures_of(context.deployment, user_id)


@router.post("/privacy/erasures", status_code=202)
def erase_own_data(
    context: Context,
    user_id: UserId,
    body: OwnErasure,
    idempotency_key: Annotated[Text | None, Header()] = None,
) -> PersonalErasure:
    return own_erasures.erase_own(
        context.deployment, user_id, body.item_ids, ACTOR, idempotency_key
    )


@router.get("/privacy/objections")
def list_own_objections(context: Context, user_id: UserId) -> list[PersonalErasure]:
    return own_erasures.objections_of(context.deployment, user_id)


@router.post("/privacy/objections", status_code=202)
def take_own_stance(context: Context, user_id: UserId, body: OwnStance) -> PersonalErasure:
    stance: Stance = "objection" if body.objects else "withdrawal"
    return own_erasures.take_own_stance(context.deployment, user_id, stance, ACTOR)


@router.get("/privacy/erasures/{id}/receipt")
def read_own_receipt(
    context: Context, user_id: UserId, id: ErasureId, stage: Stage = "erased"
) -> Signed:
    return own_erasures.own_receipt(context.deployment, user_id, str(id), stage)


@router.get("/privacy/erasures/{id}/proof")
def read_own_proof(context: Context, user_id: UserId, id: ErasureId) -> Signed:
    return prove(context.deployment, str(id), user_id)
