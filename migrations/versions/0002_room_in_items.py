"""Leave room in PostgreSQL's pages of `items` for a second version of every row.

Each step of an import updates most row counts. With room, such an update touches no index.
"""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE items SET (fillfactor = 45)")
