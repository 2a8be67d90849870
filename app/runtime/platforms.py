"""What unlearnd needs of the machine, said before anything obscure fails for the lack of it."""

import sys

from app.errors import UnavailableError

# For RETURNING.
OLDEST_SQLITE = (3, 35)


def require_posix() -> None:
    if sys.platform == "win32":
        raise UnavailableError(
            "unlearnd does not run on Windows, which lacks the file locks and signals that it"
            " needs: use WSL or Docker."
        )


def require_sqlite(version: tuple[int, ...]) -> None:
    if version < OLDEST_SQLITE:
        found, needed = (".".join(map(str, parts)) for parts in (version, OLDEST_SQLITE))
        raise UnavailableError(
            f"This Python has SQLite {found}, and unlearnd needs {needed} or later: use a newer"
            " Python, or set UNLEARND_DATABASE_URL to a PostgreSQL database."
        )
