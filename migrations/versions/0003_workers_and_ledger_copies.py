"""Workers' leases, copies of ledger entries, the deployment's id, and finding similar ids."""

from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

IDS_A_PAGE = 20_000


def upgrade() -> None:
    op.create_table(
        "workers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("ledger_trouble", sa.Text()),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("lease_seconds", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_workers")),
    )
    op.create_table(
        "ledger_entries",
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("fault", sa.Text()),
        sa.Column("content", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("position", name=op.f("pk_ledger_entries")),
    )
    _index_where_set("ledger_entries", "fault")
    op.add_column("state", sa.Column("deployment_id", sa.Text()))
    op.add_column("state", sa.Column("users", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute("UPDATE state SET users = (SELECT count(*) FROM users)")
    op.add_column("erasures", sa.Column("subjects_held", sa.BigInteger()))
    for table in ("replicas", "jobs"):
        op.add_column(table, sa.Column("lease_seconds", sa.Double()))
    for table in ("users", "items"):
        op.add_column(table, sa.Column("likeness", sa.BigInteger()))
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"ALTER TABLE {table} ALTER COLUMN likeness SET STATISTICS 0")
        _fill_likeness(table)
        _index_where_set(table, "likeness")


def _index_where_set(table: str, column: str) -> None:
    is_set = sa.text(f"{column} IS NOT NULL")
    op.create_index(
        f"ix_{table}_{column}", table, [column], sqlite_where=is_set, postgresql_where=is_set
    )


def _fill_likeness(table: str) -> None:
    db, last = op.get_bind(), 0
    page = sa.text(f"SELECT key, id FROM {table} WHERE key > :last ORDER BY key LIMIT {IDS_A_PAGE}")
    update = sa.text(f"UPDATE {table} SET likeness = :likeness WHERE key = :key")
    while found := db.execute(page, {"last": last}).all():
        changes = [
            {"key": key, "likeness": crc32(plain.encode())}
            for key, id_ in found
            if (plain := id_.strip().casefold()) != id_
        ]
        if changes:
            db.execute(update, changes)
        last = found[-1].key
