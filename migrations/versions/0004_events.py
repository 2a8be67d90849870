"""A row of `interactions` is an event, so a pair may have several in one batch."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

KEY = ["user_key", "item_key", "batch", "ordinal"]
COMMITTED = "batch NOT IN (SELECT batch FROM imports WHERE committed IS NULL)"


def upgrade() -> None:
    # A pair's rows used to merge when read. Made equal, they are one event, and keep their batches.
    op.execute(f"""
        UPDATE interactions SET value = merged.value, timestamp = merged.timestamp
        FROM (
            SELECT user_key, item_key, max(value) AS value, max(timestamp) AS timestamp
            FROM interactions WHERE {COMMITTED} GROUP BY user_key, item_key HAVING count(*) > 1
        ) AS merged
        WHERE interactions.user_key = merged.user_key AND interactions.item_key = merged.item_key
            AND {COMMITTED}
    """)
    with op.batch_alter_table("interactions", table_kwargs={"sqlite_with_rowid": False}) as table:
        table.add_column(sa.Column("ordinal", sa.Integer(), nullable=False, server_default="0"))
        table.add_column(sa.Column("type", sa.Text()))
        table.add_column(sa.Column("arrived", sa.Double()))
        table.add_column(sa.Column("by_arrival", sa.Boolean()))
        table.drop_constraint("pk_interactions", type_="primary")
        table.create_primary_key("pk_interactions", KEY)
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE interactions ALTER COLUMN type SET STATISTICS 0")
