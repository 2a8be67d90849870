"""Letting erasures pass between the steps of long work."""

import time

from sqlalchemy import select

from app.db.erasures import SEALED, UNDER_WAY
from app.db.sql import Clock
from app.db.tables import erasures
from app.services.deployment import Deployment

LONGEST_YIELD_SECONDS = 1.0
# Beside an expiry, an erasure has more to merge.
LONGEST_YIELD_OF_AN_EXPIRY = 5.0
# An older erasure is stuck for some other reason, and must not slow the writer for ever.
YOUNG_ERASURE_SECONDS = 10

_UNDER_WAY = select(erasures.c.id).where(
    erasures.c.status.in_(UNDER_WAY),
    SEALED,
    erasures.c.accepted_at > Clock() - YOUNG_ERASURE_SECONDS,
)


def yield_to_erasures(deployment: Deployment, *, expiring: bool = False) -> None:
    """An erasure takes the write lock several times, and would wait for the writer each time."""
    deadline = time.monotonic() + (
        LONGEST_YIELD_OF_AN_EXPIRY if expiring else LONGEST_YIELD_SECONDS
    )
    with deployment.database.read() as db:
        while db.scalar(select(_UNDER_WAY.exists())) and time.monotonic() < deadline:
            time.sleep(0.02)
