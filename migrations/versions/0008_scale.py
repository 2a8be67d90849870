"""Imports that resume, and a rebuild's shared stages."""

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    pass
