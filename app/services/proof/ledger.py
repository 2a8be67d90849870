"""The erasure ledger: a log outside the database, with no plain id in it.

An entry is first created under the next number, which only one writer can do, and then applied to
the database. A restored database is brought up to date by the very same step.
"""

import re
from collections.abc import Callable
from functools import cache

import structlog
from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection, func, select

from app.core.versions import refuse_newer
from app.db import tables
from app.db.sql import among
from app.db.state import Record, raise_floor, read_state
from app.db.tables import erasures, state
from app.errors import ConflictError
from app.services.deployment import Deployment
from app.services.erasure import suppression
from app.services.erasure.record import ToRecord, record_erasures
from app.services.erasure.subjects import Hashed, Recogniser, SubjectKind
from app.services.proof.receipts import StoredReceipt

log = structlog.get_logger()

FORMAT = 1
_NAME = re.compile(r"\d{12}\.json")


class LoggedErasure(BaseModel):
    id: str
    kind: SubjectKind
    reference: str | None
    idempotency_key: str | None
    request_digest: str | None
    requested_at: float
    accepted_at: float
    subjects: list[Hashed]


class LoggedLift(BaseModel):
    digests: list[str]
    erased_by: float


class Entry(BaseModel, extra="forbid"):
    """An unknown field may be a removal, which must never be skipped."""

    format: int = FORMAT
    fingerprint: str = ""
    erasures: list[LoggedErasure] = []
    lifts: list[LoggedLift] = []
    receipts: list[StoredReceipt] = []


def catch_up_whole(deployment: Deployment) -> None:
    """Like `catch_up`, which stops at a gap without seeing it."""
    # Listed first, so that an entry which arrives meanwhile does not look like one beyond a gap.
    last = max(filter(_NAME.fullmatch, deployment.ledger.names()), default=_name(0))
    catch_up(deployment)
    with deployment.database.read() as db:
        following = _name(read_state(db).ledger_position + 1)
    if last >= following:
        raise ConflictError(
            f"Ledger entry {following} is missing, so erased data could come back. Restore it."
        )


def logged(db: Connection, erasure: Record) -> LoggedErasure:
    subjects = tables.subjects
    named = select(subjects.c.digest, subjects.c.owner).where(
        subjects.c.erasure_revision == erasure.revision
    )
    return LoggedErasure.model_validate(
        erasure._asdict() | {"subjects": sorted(map(tuple, db.execute(named)))}
    )


def append(deployment: Deployment, draft: Callable[[Connection], Entry]) -> None:
    """`draft` may run again, if another writer takes the number first."""
    while True:
        with deployment.database.snapshot() as db:
            position = read_state(db).ledger_position + 1
            entry = draft(db)
        if entry == Entry():
            return
        entry.fingerprint = deployment.keyring.fingerprint
        try:
            deployment.ledger.create(_name(position), entry.model_dump_json().encode())
        except FileExistsError:
            catch_up(deployment)
        else:
            _apply(deployment, position, [entry])
            return


def catch_up(deployment: Deployment) -> None:
    with deployment.database.read() as db:
        first = read_state(db).ledger_position + 1
    entries: list[Entry] = []
    while (content := deployment.ledger.read(name := _name(first + len(entries)))) is not None:
        try:
            refuse_newer(f"Ledger entry {name}", content, FORMAT)
            entries.append(Entry.model_validate_json(content))
        except ValidationError:
            raise ConflictError(f"Ledger entry {name} is damaged. Restore it.") from None
        if entries[-1].fingerprint != deployment.keyring.fingerprint:
            raise ConflictError(
                "The ledger was written with another secret. Set UNLEARND_SECRET to that"
                " deployment's secret, or give this one a store of its own."
            )
    if entries:
        _apply(deployment, first, entries)


def _name(position: int) -> str:
    return f"{position:012}.json"


def _apply(deployment: Deployment, first: int, entries: list[Entry]) -> None:
    """All in one transaction, so that no reader sees a database that has half caught up."""
    with deployment.database.write() as db:
        applied = read_state(db).ledger_position - first + 1
        if not 0 <= applied < len(entries):
            return
        recogniser = cache(lambda: Recogniser(db, deployment.keyring))
        for entry in entries[applied:]:
            _apply_erasures(db, entry.erasures, recogniser)
            for lift in entry.lifts:
                suppression.lift(db, lift.digests, lift.erased_by)
            if entry.receipts:
                db.execute(tables.receipts.insert(), [r.model_dump() for r in entry.receipts])
        db.execute(state.update().values(ledger_position=first + len(entries) - 1))


def _apply_erasures(
    db: Connection, entered: list[LoggedErasure], recogniser: Callable[[], Recogniser]
) -> None:
    if not entered:
        return
    these = among(erasures.c.id, [erasure.id for erasure in entered])
    known = set(db.scalars(select(erasures.c.id).where(these)))
    for erasure in entered:
        if erasure.id not in known:
            log.warning("replaying an erasure from the ledger", erasure=erasure.id)
            stored = recogniser().subjects(erasure.kind, erasure.subjects)
            fields = erasure.model_dump(exclude={"kind", "subjects"})
            record_erasures(db, [ToRecord(stored, erasure.subjects, fields)])
    # These erasures were reported as completed, so no older release may be served.
    raise_floor(db, db.execute(select(func.max(erasures.c.revision)).where(these)).scalar_one())
