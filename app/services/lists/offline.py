"""The current release in a command's own process: for lists, or for an evaluation."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from app.db.histories import HistoryReader
from app.db.releases import current_manifest
from app.db.state import read_state
from app.errors import NotTrainedError, UnavailableError
from app.services.deployment import Deployment
from app.services.lists.order import ListKind
from app.services.lists.recommend import ListRequest, Recommendations, answers
from app.services.lists.variety import Variety
from app.serving.loader import DamagedFileError, Loader
from app.serving.served import Served, prepare


def load_served(deployment: Deployment) -> Served:
    return _load(deployment, Loader(deployment.database, deployment.models), None)


def _load(deployment: Deployment, loader: Loader, previous: Served | None) -> Served:
    tried = None
    while True:
        with deployment.database.snapshot() as db:
            current, floor = current_manifest(db), read_state(db).floor
        if current is None:
            raise NotTrainedError
        release, manifest = current
        if manifest.revision < floor:
            raise UnavailableError(
                "The release is older than a completed erasure, as after a restore."
                " Start a worker or `unlearnd serve`, which retrains it."
            )
        try:
            ranker = loader.ranker(manifest)
        except DamagedFileError:
            # A newer release may just have replaced the file.
            if release == tried:
                raise
            tried = release
        else:
            database, keyring = deployment.database, deployment.keyring
            return prepare(database, keyring, release, manifest, ranker, previous)


class OfflineLists:
    """Answers as a replica does, with one read of histories for many users."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._loader = Loader(deployment.database, deployment.models)
        self._served = _load(deployment, self._loader, None)
        self._reader = HistoryReader(deployment.database, deployment.keyring)
        self._loop = asyncio.Runner()

    def read(
        self, request: ListRequest, user_ids: Sequence[str | None]
    ) -> Callable[[], list[Recommendations]]:
        """What it returns answers the request for each of these users, with no I/O."""
        wanted = {user_id for user_id in user_ids if user_id is not None}
        while True:
            manifest = self._served.manifest
            reading = self._reader.read(wanted, manifest.generation, manifest.recipe.reads_events)
            counters, histories = self._loop.run(reading)
            if counters.floor <= manifest.revision:
                break
            self._served = _load(self._deployment, self._loader, self._served)
        if counters.catalogue_version != self._served.catalogue_version:
            self._served = self._served.caught_up()
        served = self._served
        return partial(answers, served, [histories.get(user or "") for user in user_ids], request)

    def close(self) -> None:
        self._loop.close()


def list_request(body: Mapping[str, Any], kind: ListKind) -> ListRequest:
    """From the body that the route would be sent."""
    variety = Variety(**body["variety"]) if "variety" in body else None
    return ListRequest(**{**body, "kind": kind, "variety": variety})


def recommend_offline(deployment: Deployment, request: ListRequest) -> Recommendations:
    with closing(OfflineLists(deployment)) as lists:
        return lists.read(request, [request.user_id])()[0]
