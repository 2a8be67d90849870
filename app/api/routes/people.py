"""A person's other rights: to see their data, and to come back."""

from typing import Literal, Self

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, model_validator

from app.api.access import Admin, Eraser
from app.api.context import Context
from app.api.fields import Body, Ids, Text, exactly_one, example
from app.api.problems import documented
from app.api.writes import QUEUE_AS_WRITE
from app.services.erasure.subjects import Subjects
from app.services.people import export
from app.services.people.export import UserExport
from app.services.people.lifts import lift_suppressions

router = APIRouter(tags=["People"])

ExportFormat = Literal["json", "csv"]


class Lift(Body):
    model_config = example({"user_ids": ["u-17"]})

    user_ids: Ids | None = None
    item_ids: Ids | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        exactly_one(self, "user_ids", "item_ids")
        return self


class Lifted(BaseModel):
    lifted: int = Field(description="How many of them were suppressed.")


@router.get(
    "/v1/export",
    dependencies=[QUEUE_AS_WRITE],
    response_model=UserExport,
    responses={200: {"content": {"text/csv": {}}}},
)
def export_user(
    context: Context, actor: Eraser, user_id: Text, format: ExportFormat = "json"
) -> UserExport | Response:
    """Everything that is held about one user."""
    held = export.export_user(context.deployment, user_id, actor)
    if format == "json":
        return held
    attachment = {"Content-Disposition": 'attachment; filename="export.csv"'}
    return Response(held.as_csv(), headers=attachment, media_type="text/csv")


@router.post("/v1/suppressions/lift", responses=documented(409))
def lift_suppression(context: Context, actor: Admin, body: Lift) -> Lifted:
    """Accept events again, if their own timestamp is later than the erasure."""
    subjects = Subjects.of_users_or_items(body.user_ids, body.item_ids)
    return Lifted(lifted=lift_suppressions(context.deployment, subjects, actor))
