"""Signing keys that can be replaced, and OpenDSR's status callbacks."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "key_changes",
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("seed", sa.Text(), nullable=False),
        sa.Column("by_old_key", sa.Text(), nullable=False),
        sa.Column("by_new_key", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_key_changes")),
    )
    op.add_column("receipts", sa.Column("key_seed", sa.Text()))
    op.create_table(
        "status_callbacks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("erasure", sa.Text(), nullable=False),
        sa.Column("sealed_url", sa.Text(), nullable=False),
        sa.Column("service_url", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("job", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_status_callbacks")),
    )
    op.create_index("ix_status_callbacks_status", "status_callbacks", ["status"])
    op.add_column("jobs", sa.Column("status_callback", sa.Text()))
