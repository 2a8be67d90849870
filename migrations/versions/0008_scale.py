"""An import records how far it has come, so that it can go on after a stop."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("imports", sa.Column("fingerprint", sa.Text()))
    for name in ("rows_done", "rows_stored", "rows_suppressed"):
        op.add_column(
            "imports", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
        )
