"""Links to the privacy page."""

from datetime import datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from app.api.access import Eraser
from app.api.addresses import public_url
from app.api.context import Context
from app.api.fields import Body, Id, example
from app.services.erasure.similar import similar_ids
from app.services.erasure.subjects import Subjects
from app.services.people.privacy_links import issue_link

router = APIRouter(tags=["People"])

DEFAULT_SECONDS = 1800
MAX_SECONDS = 24 * 3600


class LinkRequest(Body):
    model_config = example({"user_id": "u-17", "expires_in": 900})

    user_id: Id
    expires_in: int = Field(
        DEFAULT_SECONDS, ge=1, le=MAX_SECONDS, strict=True, description="Seconds."
    )


class PrivacyLink(BaseModel):
    url: str = Field(description="Whoever has it can read and erase this user's data.")
    expires_at: datetime
    similar_ids: list[str] = Field(
        description="If nothing is held about the user: stored ids that differ only by outer spaces"
        " or letter case. The page never shows them, since they may be other people's."
    )


@router.post("/v1/privacy-links", status_code=201)
def create_privacy_link(
    context: Context, actor: Eraser, request: Request, body: LinkRequest
) -> PrivacyLink:
    """A page where one user sees, downloads and erases their data. Send their browser there."""
    token, expires_at = issue_link(context.deployment, body.user_id, body.expires_in, actor)
    similar = similar_ids(context.deployment, Subjects.of("users", [body.user_id]))
    # A browser never sends the fragment, so it reaches no log and no referrer.
    url = f"{public_url(request)}/privacy#{token}"
    return PrivacyLink(url=url, expires_at=expires_at, similar_ids=similar)
