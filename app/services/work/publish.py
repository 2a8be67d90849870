"""Stage III: fit the combiner on a round's sub-models, and make them the current release."""

import numpy as np
from sqlalchemy import Connection, case, func, select

from app.core.combine import fit_combiner
from app.core.manifest import FileEntry, Manifest, ShardEntry
from app.db import jobs as queue
from app.db.generations import end_generation, generation_in, recipe_of, stale_shards
from app.db.rows import read_probes
from app.db.sql import Clock, among
from app.db.tables import files, generations, jobs, releases, shards, state
from app.services.planner import give_up
from app.services.proof.numbers import name_combiner_file
from app.services.work.attempt import Attempt, OvertakenError
from app.services.work.uploads import describe, finishing_with_file
from app.serving.loader import DamagedFileError

RELEASES_KEPT = 50


def publish(attempt: Attempt) -> None:
    job = attempt.job
    with attempt.stage("read"):
        with attempt.deployment.database.snapshot() as db:
            recipe = recipe_of(db, job.generation)
            entries = _newest_sub_models(db, job.generation)
            if len(entries) < recipe.shards or stale_shards(db, job.generation, job.revision):
                raise OvertakenError
            names = [entry.file for entry in entries]
            oldest = min(entry.revision for entry in entries)
            page = read_probes(db, names, oldest, recipe.reads_events)
            combiner_file = name_combiner_file(db, job.generation)
        probes = page.rows()
    with attempt.stage("load"):
        try:
            attempt.loader.confirm_stored(names)
            earlier = attempt.loader.held_release(recipe)
            ensemble = attempt.loader.ensemble(entries, recipe)
        except DamagedFileError as error:
            _end_damaged_round(attempt, str(error))
            return
    with attempt.stage("combine"):
        probe_shards = np.array(page.labels_of(probes.user_ids), np.int64)
        weights = fit_combiner(ensemble, probes, probe_shards, recipe, earlier)
        attempt.loader.keep_combiner(ensemble, weights)
    manifest = Manifest(
        generation=job.generation,
        revision=job.revision,
        recipe=recipe,
        shards=entries,
        combiner=FileEntry(**describe(weights, job.revision, recipe, "cpu", combiner_file)),
    )
    with finishing_with_file(attempt, manifest.combiner, weights) as db:
        # A refresh may have replaced one of them meanwhile, and it was deleted as unused.
        if db.scalar(select(func.count()).where(among(files.c.name, names))) != len(names):
            raise OvertakenError
        _make_active(db, manifest)
        _make_current(db, manifest)


def _end_damaged_round(attempt: Attempt, error: str) -> None:
    """The next round retrains the files. A store that damages those too must not loop unseen."""
    job, settings = attempt.job, attempt.deployment.settings
    with attempt.finishing("cancelled", error) as db:
        earlier = db.scalars(
            select(jobs.c.error)
            .where(jobs.c.kind == "publish", jobs.c.id < job.id)
            .order_by(jobs.c.id.desc())
            .limit(settings.max_attempts)
        ).all()
        if sum(map(bool, earlier)) == settings.max_attempts:
            attempt.tickets += give_up(db, settings, job, error)


def _newest_sub_models(db: Connection, generation: int) -> list[ShardEntry]:
    found = db.scalars(
        select(files.c.entry)
        .join(shards, shards.c.newest_file == files.c.name)
        .where(shards.c.generation == generation)
        .order_by(shards.c.shard)
    )
    return [ShardEntry(**entry) for entry in found]


def _make_active(db: Connection, manifest: Manifest) -> None:
    active = generation_in(db, "active")
    if active and active.id == manifest.generation:
        return
    if active:
        end_generation(db, active.id, "retired")
        queue.cancel(db, jobs.c.generation == active.id)
    db.execute(
        generations.update()
        .where(generations.c.id == manifest.generation)
        .values(status="active", first_balance=manifest.balance)
    )


def _make_current(db: Connection, manifest: Manifest) -> None:
    release = db.execute(
        releases.insert()
        .values(
            generation=manifest.generation,
            revision=manifest.revision,
            digest=manifest.digest,
            combiner_file=manifest.combiner.file,
            manifest=manifest.model_dump(),
            created_at=Clock(),
        )
        .returning(releases.c.id)
    ).scalar_one()
    db.execute(state.update().values(release=release))
    served = case({entry.shard: entry.file for entry in manifest.shards}, value=shards.c.shard)
    db.execute(
        shards.update().where(shards.c.generation == manifest.generation).values(served_file=served)
    )
    db.execute(releases.delete().where(releases.c.id <= release - RELEASES_KEPT))
