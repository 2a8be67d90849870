"""Everything that is held about one user."""

import io
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import func, select

from app.db.generations import generation_in
from app.db.rows import COMMITTED
from app.db.tables import catalogue, interactions, items, memberships, probes, suppressions, users
from app.formats.spreadsheet import write_csv
from app.services import audit
from app.services.deployment import Deployment
from app.services.people.own_erasures import PersonalErasure, erasures_of

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class HeldInteraction(BaseModel):
    item_id: str
    title: str | None
    value: float | None
    timestamp: datetime | None


class UserExport(BaseModel):
    user_id: str
    interactions: list[HeldInteraction]
    shard: int | None
    probe: bool = Field(description="Whether the combiner learns from this user's history.")
    suppression: Literal["none", "in_force", "lifted"]
    erasures: list[PersonalErasure]

    def as_csv(self) -> str:
        """One row a fact, so that the CSV says all that the JSON does."""
        user = self.user_id
        rows: list[list[object]] = [
            [user, "interaction", held.item_id, held.title, held.value, _iso(held.timestamp)]
            for held in self.interactions
        ]
        facts = {
            "shard": self.shard,
            "probe": str(self.probe).lower(),
            "suppression": self.suppression,
        }
        rows += [[user, fact, None, None, value, None] for fact, value in facts.items()]
        rows += [[user, "erasure", None, None, e.id, _iso(e.accepted_at)] for e in self.erasures]
        text = io.StringIO()
        write_csv(("user_id", "record", "item_id", "title", "value", "timestamp"), rows, text)
        # Without the byte order mark, Excel misreads everything that is not ASCII.
        return "\ufeff" + text.getvalue()


def export_user(deployment: Deployment, user_id: str, actor: str | None) -> UserExport:
    """With an actor, the export enters the audit log."""
    key = select(users.c.key).where(users.c.id == user_id).scalar_subquery()
    digest = deployment.keyring.digest("users", user_id)
    with deployment.database.snapshot() as db:
        held = db.execute(
            select(
                items.c.id,
                catalogue.c.title,
                func.max(interactions.c.value),
                func.max(interactions.c.timestamp),
            )
            .select_from(interactions)
            .join(items, items.c.key == interactions.c.item_key)
            .outerjoin(catalogue, catalogue.c.item_key == items.c.key)
            .where(interactions.c.user_key == key, COMMITTED)
            .group_by(items.c.id, catalogue.c.title)
        ).all()
        active = generation_in(db, "active")
        shard = db.scalar(
            select(memberships.c.shard).where(
                memberships.c.user_key == key,
                memberships.c.generation == (active.id if active else 0),
            )
        )
        probe = db.scalar(select(select(probes).where(probes.c.user_key == key).exists()))
        lifted = db.scalar(select(suppressions.c.lifted).where(suppressions.c.digest == digest))
    if actor:
        with deployment.database.write() as db:
            audit.record(db, actor, "export user", digest)
    return UserExport(
        user_id=user_id,
        interactions=[
            HeldInteraction(
                item_id=item_id,
                title=title,
                value=value,
                timestamp=None if seconds is None else EPOCH + timedelta(seconds=seconds),
            )
            for item_id, title, value, seconds in sorted(held, key=lambda row: row.id)
        ],
        shard=shard,
        probe=bool(probe),
        suppression="none" if lifted is None else "lifted" if lifted else "in_force",
        erasures=erasures_of(deployment, user_id),
    )


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
