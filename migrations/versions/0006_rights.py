"""Expiry, objections and merges."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

NEW_COLUMNS: dict[str, dict[str, sa.types.TypeEngine]] = {
    "state": {
        "cutoff": sa.Double(),
        "unconfirmed_expiry": sa.JSON(),
        "migrated_at": sa.Double(),
        "merges_or_objections": sa.Boolean(),
    },
    "shards": {"expired_revision": sa.BigInteger()},
    "erasures": {
        "one_person": sa.Boolean(),
        "superseded": sa.Boolean(),
        "cutoff": sa.Double(),
        "in_slices": sa.Boolean(),
        "next_user_key": sa.BigInteger(),
    },
}


def upgrade() -> None:
    for table, columns in NEW_COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    # A new database has no fingerprint yet, and never gets a row without an arrival.
    op.execute(f"UPDATE state SET migrated_at = {time.time()} WHERE secret_fingerprint IS NOT NULL")
    op.create_table(
        "merges",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("user_key", sa.BigInteger()),
        sa.Column("merged_at", sa.Double(), nullable=False),
        sa.Column("unlogged", sa.Boolean()),
        sa.PrimaryKeyConstraint("digest", name="pk_merges"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_merges_account", "merges", ["account"])
    op.create_index("ix_merges_user_key", "merges", ["user_key"])
    unlogged = sa.text("unlogged IS NOT NULL")
    op.create_index(
        "ix_merges_unlogged",
        "merges",
        ["unlogged"],
        sqlite_where=unlogged,
        postgresql_where=unlogged,
    )
    op.create_table(
        "objections",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("objected_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_objections"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "attributions",
        sa.Column("user_key", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("since", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("until", sa.BigInteger()),
        sa.Column("account_key", sa.BigInteger()),
        sa.PrimaryKeyConstraint("user_key", "since", name="pk_attributions"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_attributions_account_key", "attributions", ["account_key"])
    op.create_table(
        "expired_members",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("generation", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("shard", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("digest", "generation", "shard", name="pk_expired_members"),
        sqlite_with_rowid=False,
    )
