"""Recommendations go before the other threads of their process.

A ranking gives the GIL up a dozen times, and a busy thread takes it every time. So a thread that
uses the database, as the acceptance of an erasure does, moves one step between two rankings.
"""

import threading

from sqlalchemy import event

from app.db.database import Database

# A request that waits for PostgreSQL needs no GIL, and may wait for this very thread.
LONGEST_WAIT_SECONDS = 0.004


class RightOfWay:
    """Enter it around a request."""

    def __init__(self, database: Database) -> None:
        self._clear = threading.Event()
        self._clear.set()
        for step in ("before_cursor_execute", "after_cursor_execute"):
            event.listen(database.engine, step, self._give_way)

    def __enter__(self) -> None:
        self._clear.clear()

    def __exit__(self, *_: object) -> None:
        self._clear.set()

    def _give_way(self, *_: object) -> None:
        self._clear.wait(LONGEST_WAIT_SECONDS)
