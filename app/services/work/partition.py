"""Stage I of a rebuild: divide today's users into shards."""

from app.core.partition import partition
from app.db.generations import read_generation
from app.db.rows import read_all
from app.db.state import read_state
from app.services.training.rebuilds import options_of, stage_generation
from app.services.work.attempt import Attempt, OvertakenError


def partition_users(attempt: Attempt) -> None:
    deployment = attempt.deployment
    with attempt.stage("read"):
        with deployment.database.read() as db:
            generation = read_generation(db, attempt.job.generation)
            snapshot = read_state(db).revision
        if generation is None:
            raise OvertakenError
        rows = read_all(deployment.database, snapshot)
    recipe = options_of(generation).recipe_for(rows, deployment.settings.device)
    with attempt.stage("partition"):
        placed = dict(zip(rows.user_ids, partition(rows, recipe).tolist(), strict=True))
    with attempt.finishing() as db, attempt.stage("write"):
        attempt.tickets += stage_generation(db, generation.id, recipe, placed, snapshot)
