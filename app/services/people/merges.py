"""Merging a visitor's id into an account: routine traffic, with no receipt and no round."""

from uuid import uuid4

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from app.config.keyring import Keyring
from app.config.limits import MAX_IDS_OF_A_PERSON
from app.db import merges
from app.db.jobs import Ticket
from app.db.merges import Person
from app.db.sql import now
from app.errors import ConflictError, InvalidInputError, UnavailableError, UnlearndError
from app.runtime.logs import describe_error
from app.services import audit
from app.services.deployment import Deployment
from app.services.erasure.merging import any_erased
from app.services.erasure.persons import objecting, persons_of, store_ids
from app.services.erasure.record import ToRecord, audit_action, record_erasures
from app.services.erasure.scope import Scope, under_every_id
from app.services.erasure.subjects import Subjects
from app.services.planner import plan
from app.services.proof.ledger import log_merges


class Merge(BaseModel):
    merged: bool = Field(description="False if the two ids were one person's already.")
    ids: int = Field(description="How many ids the person has now.")
    objection: str | None = Field(
        description="If only one side objected to profiling, the objection that now covers both."
        " It is followed like an erasure."
    )


def merge_users(deployment: Deployment, from_id: str, into_id: str, actor: str) -> Merge:
    if from_id == into_id:
        raise InvalidInputError("An id cannot be merged into itself.")
    keyring, objection = deployment.keyring, None
    tickets: list[Ticket] = []
    with deployment.database.write() as db:
        persons = persons_of(db, keyring, [from_id, into_id])
        moving, account = persons[from_id], persons[into_id]
        digests = list({*moving.digests, *account.digests})
        if is_new := moving.account != account.account:
            _refuse_unfit(db, keyring.digest("users", from_id), moving, account)
            merges.join(db, moving.account, account.account, logged=False)
        objectors = objecting(db, digests)
        if is_new or len(account.keys) < len(digests):
            store_ids(db, keyring, [from_id, into_id])
        if 0 < len(objectors) < len(digests):
            objection = _extend_objection(db, keyring, into_id, actor)
            tickets = plan(db, deployment.settings)
    deployment.dispatcher.send(tickets)
    try:
        log_merges(deployment)
    except (UnlearndError, OSError) as error:
        raise UnavailableError(
            "The ids are merged, but the ledger has not taken that, so a restore would undo it."
            f" Send the merge again. {describe_error(error)}"
        ) from None
    return Merge(merged=is_new, ids=len(digests), objection=objection)


def _refuse_unfit(db: Connection, from_digest: str, moving: Person, account: Person) -> None:
    for field, person in (("from_user_id", moving), ("into_user_id", account)):
        if any_erased(db, person.digests):
            raise ConflictError(
                f"The user of {field} was erased, so nothing was merged. If the other id is the"
                " same person's, erase it too. If they have come back, lift the suppression first."
            )
    if moving.account != from_digest:
        raise ConflictError(
            "The id in from_user_id was merged into another account, so nothing was merged."
            " Give a shared device a new id at each logout. To join two accounts, merge those."
        )
    if len(moving.members) + len(account.members) > MAX_IDS_OF_A_PERSON:
        raise ConflictError(
            f"A person has at most {MAX_IDS_OF_A_PERSON:,} ids, so nothing was merged. Check that"
            " into_user_id is not a placeholder that many people share."
        )


def _extend_objection(db: Connection, keyring: Keyring, user_id: str, actor: str) -> str:
    """The model still holds the rows of the side that did not object."""
    named = Subjects.of("users", [user_id])
    scope = under_every_id(db, keyring, Scope(named, named.hashed(keyring)))
    objection, at = str(uuid4()), now(db)
    fields = {"id": objection, "subjects": 1, "requested_at": at, "accepted_at": at}
    record_erasures(db, keyring, [ToRecord(scope, fields, "objection")])
    audit.record(db, actor, audit_action("objection"), objection)
    return objection
