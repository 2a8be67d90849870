"""When a deployment was first migrated, which is the age of its undated rows from before.

The time is kept beside the ledger, since an older backup is migrated again when it is restored.
"""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, ValidationError

from app.db.state import read_state
from app.db.tables import state
from app.errors import ConflictError
from app.services.deployment import Deployment

FILE = "migrated"


class _Migrated(BaseModel):
    at: AwareDatetime


def recall_first_migration(deployment: Deployment) -> None:
    with deployment.database.read() as db:
        ours = read_state(db).migrated_at
    if ours is None:
        return
    if deployment.ledger.read(FILE) is None:
        content = _Migrated(at=datetime.fromtimestamp(ours, UTC)).model_dump_json()
        with suppress(FileExistsError):
            deployment.ledger.create(FILE, content.encode())
    try:
        first = _Migrated.model_validate_json(deployment.ledger.read(FILE) or b"").at.timestamp()
    except ValidationError:
        raise ConflictError(
            f"The ledger's file `{FILE}` is damaged. Restore it, or delete it, and undated rows"
            " age from this database's migration."
        ) from None
    if first < ours:
        with deployment.database.write() as db:
            db.execute(state.update().values(migrated_at=first))
