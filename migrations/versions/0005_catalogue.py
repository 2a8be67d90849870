"""Items' categories, attributes and publication times, and the log of their changes."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("catalogue", sa.Column("categories", sa.Text()))
    op.add_column("catalogue", sa.Column("attributes", sa.Text()))
    op.add_column("catalogue", sa.Column("published_at", sa.Double()))
    op.add_column("catalogue", sa.Column("added_at", sa.Double()))
    op.create_table(
        "catalogue_changes",
        sa.Column("version", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("item_keys", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("erasure", sa.BigInteger()),
        sa.Column("hints", sa.JSON(none_as_null=True)),
        sa.PrimaryKeyConstraint("version", name=op.f("pk_catalogue_changes")),
    )
    op.create_index(op.f("ix_catalogue_changes_at"), "catalogue_changes", ["at"])
    of_erasures = sa.text("erasure IS NOT NULL")
    op.create_index(
        "ix_catalogue_changes_erasure",
        "catalogue_changes",
        ["erasure"],
        sqlite_where=of_erasures,
        postgresql_where=of_erasures,
    )
    op.create_table(
        "watched_items",
        sa.Column("item_key", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("user_key", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("item_key", "watch", "user_key", name=op.f("pk_watched_items")),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        # ANALYZE would copy samples into pg_statistic, where no erasure reaches.
        for column in ("categories", "attributes", "published_at"):
            op.execute(f"ALTER TABLE catalogue ALTER COLUMN {column} SET STATISTICS 0")
