"""The model, jobs and rebuilds."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.access import Admin, needs
from app.api.fields import MAX_NUMBER, Before, Limit, Number
from app.api.problems import documented
from app.api.runtime import Running
from app.db.jobs import JobCause, JobKind, JobStatus
from app.services import jobs, rebuilds
from app.services.jobs import Job, JobFilter
from app.services.paging import Page
from app.services.rebuilds import Rebuild, RebuildOptions
from app.services.status import Model, Status, describe_model, read_status

router = APIRouter(tags=["Operations"])

Readers = [needs("read")]
Filter = Annotated[int | None, Query(ge=0, le=MAX_NUMBER)]


@router.get("/v1/model", dependencies=Readers)
async def get_model(runtime: Running) -> Model:
    """The release that this replica serves."""
    served = await runtime.recommender.served()
    return describe_model((served.release, served.manifest) if served else None)


@router.get("/v1/status", dependencies=Readers)
def get_status(runtime: Running) -> Status:
    return read_status(runtime.deployment)


@router.get("/v1/jobs", dependencies=Readers)
def list_jobs(
    runtime: Running,
    kind: JobKind | None = None,
    cause: JobCause | None = None,
    status: JobStatus | None = None,
    shard: Filter = None,
    round: Filter = None,
    limit: Limit = 50,
    before: Before = None,
) -> Page[Job]:
    """Newest first."""
    wanted = JobFilter(kind, cause, status, shard, round)
    return jobs.list_jobs(runtime.deployment, wanted, limit, before)


@router.get("/v1/jobs/{id}", dependencies=Readers, responses=documented(404))
def get_job(runtime: Running, id: Number) -> Job:
    return jobs.get_job(runtime.deployment, id)


@router.post("/v1/rebuilds", status_code=202, responses=documented(409))
def create_rebuild(
    runtime: Running, actor: Admin, response: Response, body: RebuildOptions | None = None
) -> Rebuild:
    """Partition and train again, with no downtime. An option that is left out stays as it is."""
    changes = body.model_dump(exclude_unset=True) if body else {}
    rebuild = rebuilds.request_rebuild(runtime.deployment, changes, actor)
    response.headers["Location"] = f"/v1/rebuilds/{rebuild.id}"
    return rebuild


@router.get("/v1/rebuilds", dependencies=Readers)
def list_rebuilds(runtime: Running, limit: Limit = 50, before: Before = None) -> Page[Rebuild]:
    return rebuilds.list_rebuilds(runtime.deployment, limit, before)


@router.get("/v1/rebuilds/{id}", dependencies=Readers, responses=documented(404))
def get_rebuild(runtime: Running, id: Number) -> Rebuild:
    return rebuilds.get_rebuild(runtime.deployment, id)
