"""Writing a model file so that it can be neither orphaned nor published after an erasure."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, literal, select

from app.artifacts import model_file
from app.core.arrays import Arrays
from app.core.manifest import FileEntry
from app.core.models.base import Weights
from app.core.recipe import Recipe
from app.db.generations import holds_erased_data
from app.db.jobs import LeaseLostError
from app.db.sql import Clock, among
from app.db.state import read_state
from app.db.tables import files, probes, users
from app.services.work.attempt import Attempt, OvertakenError


def describe(
    tensors: Weights, revision: int, recipe: Recipe, device: str, name: str | None = None
) -> dict[str, Any]:
    """The fields of a new file's `FileEntry`."""
    return {
        "file": name or f"{uuid4().hex}.safetensors",
        "digest": model_file.digest_of(tensors),
        "revision": revision,
        "trainer_version": recipe.trainer_version,
        "platform": model_file.this_platform(device, recipe.is_indexed),
    }


@contextmanager
def finishing_with_file(
    attempt: Attempt,
    entry: FileEntry,
    tensors: Weights,
    probe_keys: Collection[int] = (),
    pieces: Mapping[str, Callable[[], Arrays]] = MappingProxyType({}),
) -> Iterator[Connection]:
    """Register the file, store it, and open the job's last write, which puts it to use.

    The names of `pieces` have the file's stem, so that they are registered with it.
    """
    job, store = attempt.job, attempt.deployment.models
    with attempt.stage("write"):
        with attempt.fenced() as db:
            db.execute(
                files.insert().values(
                    name=entry.file,
                    generation=job.generation,
                    shard=job.shard,
                    revision=entry.revision,
                    job=job.id,
                    attempt=job.attempts,
                    trainer_version=entry.trainer_version,
                    entry=entry.model_dump(),
                    created_at=Clock(),
                )
            )
            _refuse_erased_data(db, entry)
            if probe_keys:
                # Through `users`, because one of them may have been erased since the read.
                remaining = select(literal(entry.file), users.c.key).where(
                    among(users.c.key, probe_keys)
                )
                db.execute(probes.insert().from_select(["file", "user_key"], remaining))
        if pieces:
            store.create_all((name, model_file.encode_arrays(pieces[name]())) for name in pieces)
        store.create(entry.file, model_file.encode(tensors))
    try:
        with attempt.finishing() as db:
            _refuse_erased_data(db, entry)
            yield db
    except (LeaseLostError, OvertakenError):
        # After any other error the commit may have happened, so `delete_leftovers` decides.
        for name in (*pieces, entry.file):
            store.delete(name)
        raise


def _refuse_erased_data(db: Connection, entry: FileEntry) -> None:
    erased = holds_erased_data(read_state(db).floor)
    if db.scalar(select(files.c.name).where(files.c.name == entry.file, erased)):
        raise OvertakenError
