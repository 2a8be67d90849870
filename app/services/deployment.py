"""Everything that a use case needs, opened once a process."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from app.artifacts.store import Store, open_store
from app.config.keyring import Keyring, load_keyring
from app.config.settings import Settings
from app.db.database import Database
from app.db.migrate import migrate
from app.db.state import read_state
from app.db.tables import state
from app.dispatch.dispatcher import Dispatcher
from app.errors import ConflictError


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    keyring: Keyring
    database: Database
    models: Store
    ledger: Store
    dispatcher: Dispatcher

    def close(self) -> None:
        self.dispatcher.close()
        self.database.close()


MARKER = "deployment"


def connect(settings: Settings, adopt_store: bool = False) -> Deployment:
    """Migrate the database, and check that the secret and the store are the ones it knows."""
    keyring = load_keyring(settings)
    database = Database(settings)
    migrate(database)
    artifacts = settings.artifact_url or str(settings.home.resolve())
    ledger = open_store(settings.ledger_url or artifacts, "ledger", deletes=False)
    with database.read() as db:
        is_new = read_state(db).secret_fingerprint is None
    # Before the fingerprint is stored, so that whoever finds that also finds the marker.
    if is_new or adopt_store:
        with suppress(FileExistsError):
            ledger.create(MARKER, b"This is the erasure ledger of an unlearnd deployment.\n")
    with database.write() as db:
        _check_secret(db, keyring)
    if ledger.read(MARKER) is None:
        raise ConflictError(
            "This database's ledger and model files are not here. Give UNLEARND_HOME,"
            " UNLEARND_ARTIFACT_URL and UNLEARND_LEDGER_URL the deployment's values. If its ledger"
            " is lost for good, run `unlearnd migrate --adopt-store`."
        )
    return Deployment(
        settings=settings,
        keyring=keyring,
        database=database,
        models=open_store(artifacts, "models", deletes=True),
        ledger=ledger,
        dispatcher=Dispatcher(settings),
    )


def _check_secret(db: Connection, keyring: Keyring) -> None:
    known = read_state(db).secret_fingerprint
    if known is None:
        db.execute(state.update().values(secret_fingerprint=keyring.fingerprint))
    elif known != keyring.fingerprint:
        raise ConflictError(
            "This database was set up with another secret, so erased users would not be"
            " recognised. Set UNLEARND_SECRET to the deployment's secret."
        )
