"""Who is in which shard."""

from sqlalchemy import select

from app.db.generations import generation_in
from app.db.tables import memberships, users
from app.errors import NotTrainedError
from app.services.deployment import Deployment


def read_assignment(deployment: Deployment) -> dict[str, int]:
    """By user id, ascending."""
    with deployment.database.snapshot() as db:
        active = generation_in(db, "active")
        if active is None:
            raise NotTrainedError
        found = db.execute(
            select(users.c.id, memberships.c.shard)
            .join(memberships, memberships.c.user_key == users.c.key)
            .where(memberships.c.generation == active.id)
        )
        return dict(sorted((user_id, shard) for user_id, shard in found))
