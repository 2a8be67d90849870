"""The report of a period."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from app.api.access import ERASURE_READERS
from app.api.context import Context
from app.api.periods import InPeriod
from app.services.proof.report import DEADLINE_DAYS, MAX_DEADLINE_DAYS, Report, make_report

router = APIRouter(tags=["Receipts"], dependencies=ERASURE_READERS)

DeadlineDays = Annotated[
    int, Query(ge=1, le=MAX_DEADLINE_DAYS, description="The time allowed for a request.")
]


@router.get("/v1/report", response_model=Report, responses={200: {"content": {"text/csv": {}}}})
def get_report(
    context: Context,
    period: InPeriod,
    deadline_days: DeadlineDays = DEADLINE_DAYS,
    format: Literal["json", "csv"] = "json",
) -> Report | Response:
    """The requests that people made in a period, their times, and the head of the chain."""
    report = make_report(context.deployment, period, deadline_days)
    if format == "json":
        return report
    attachment = {"Content-Disposition": 'attachment; filename="report.csv"'}
    return Response(report.as_csv(), headers=attachment, media_type="text/csv")
