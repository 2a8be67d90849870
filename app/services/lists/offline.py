"""The current release in a command's own process: for one answer, or for an evaluation."""

import asyncio

from app.db.histories import HistoryReader
from app.db.releases import current_manifest
from app.db.state import read_state
from app.errors import NotTrainedError, UnavailableError
from app.services.deployment import Deployment
from app.services.lists.recommend import ListRequest, Recommendations, answer
from app.serving.loader import DamagedFileError, Loader
from app.serving.served import Served, prepare


def load_served(deployment: Deployment) -> Served:
    loader = Loader(deployment.database, deployment.models)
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
            return prepare(deployment.database, deployment.keyring, release, manifest, ranker, None)


def recommend_offline(deployment: Deployment, request: ListRequest) -> Recommendations:
    served = load_served(deployment)
    wanted = [] if request.user_id is None else [request.user_id]
    generation, timed = served.manifest.generation, served.manifest.recipe.reads_events
    reading = HistoryReader(deployment.database, deployment.keyring).read(wanted, generation, timed)
    _, histories = asyncio.run(reading)
    return answer(served, histories.get(request.user_id or ""), request)
