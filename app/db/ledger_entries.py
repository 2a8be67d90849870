"""The database's copy of each ledger entry, and what was last found wrong with the original."""

from typing import Literal

from sqlalchemy import Connection, select

from app.db.tables import ledger_entries

Fault = Literal["missing", "damaged"]


def faults(db: Connection) -> dict[int, Fault]:
    """By position, in order."""
    column = ledger_entries.c
    found = db.execute(select(column.position, column.fault).where(column.fault.is_not(None)))
    return dict(sorted(found))
