"""When changed shards are refreshed, and when everything is rebuilt."""

from sqlalchemy import Connection, select

from app.config.settings import Settings
from app.core.balance import balance
from app.core.manifest import ShardEntry
from app.db import jobs as queue
from app.db.generations import REBUILDING, generation_in
from app.db.jobs import Ticket, within_last
from app.db.sql import Clock
from app.db.state import Record
from app.db.tables import erasures, files, generations, shards, state
from app.services import audit
from app.services.deployment import Deployment
from app.services.training.rebuilds import RebuildCause, add_rebuild, options_of

# A rebuild is costly, so one that failed is tried again this many times later than a job.
REBUILD_RETRY_FACTOR = 10


def schedule(deployment: Deployment) -> list[Ticket]:
    """Start the refreshes and the rebuild that are due."""
    settings = deployment.settings
    with deployment.database.write() as db:
        # A command's worker may lack this setting, and learns from here that callbacks are wanted.
        calls_back = settings.callback_url is not None
        differs = state.c.calls_back.is_distinct_from(calls_back)
        db.execute(state.update().where(differs).values(calls_back=calls_back))
        active = generation_in(db, "active")
        if active is None:
            return []
        tickets = _refreshes(db, settings, active) if settings.refresh_seconds else []
        if cause := _why_rebuild(db, settings, active):
            tickets.append(add_rebuild(db, options_of(active), cause, audit.SCHEDULE)[1])
        return tickets


def _refreshes(db: Connection, settings: Settings, active: Record) -> list[Ticket]:
    due = db.scalars(
        select(shards.c.shard)
        .join(files, files.c.name == shards.c.newest_file)
        .where(
            shards.c.generation == active.id,
            shards.c.changed_revision > files.c.revision,
            ~within_last(files.c.created_at, settings.refresh_seconds),
        )
    ).all()
    # One wave at a time, or a steady stream of events would keep the wave from being published.
    if (
        not due
        or any(job.cause == "refresh" and job.kind != "complete" for job in queue.open_jobs(db))
        or queue.failed_lately(db, "retrain", settings.retry_failed_seconds)
    ):
        return []
    return [
        queue.add_job(db, "retrain", "refresh", "training", generation=active.id, shard=shard)
        for shard in due
    ]


def _why_rebuild(db: Connection, settings: Settings, active: Record) -> RebuildCause | None:
    pause = REBUILD_RETRY_FACTOR * settings.retry_failed_seconds
    failed = select(generations.c.id).where(
        generations.c.status == "failed",
        generations.c.id > active.id,
        within_last(generations.c.finished_at, pause),
    )
    if not active.finished_at or generation_in(db, *REBUILDING) or db.scalar(failed.limit(1)):
        return None
    if settings.rebuild_after_seconds:
        overdue = select(erasures.c.id).where(
            erasures.c.rebuilt_at.is_(None),
            erasures.c.accepted_at < Clock() - settings.rebuild_after_seconds,
        )
        if db.scalar(overdue.limit(1)):
            return "erasure"
    return "drift" if settings.rebuild_drift and _has_drifted(db, settings, active) else None


def _has_drifted(db: Connection, settings: Settings, active: Record) -> bool:
    stored = select(files.c.entry).join(shards, shards.c.served_file == files.c.name)
    served = [ShardEntry(**entry) for entry in db.scalars(stored)]
    users = sum(entry.users for entry in served)
    wanted = options_of(active).usual_shards(users, sum(e.interactions for e in served))
    if active.options["shards"] is None and wanted >= 2 * len(served):
        return True
    # Measured against the generation's own start: a rebuild cannot do better than that.
    drift = balance([entry.interactions for entry in served]) / active.first_balance
    # No partition balances a hash, or fewer users than shards.
    can_help = active.options["partition"] != "hash" and users > len(served)
    return bool(can_help and drift > settings.rebuild_drift)
