"""Commands that train the model, and say who is in which shard."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from app.cli.console import Json, opened, progress_bar, show
from app.config.limits import MAX_SEED, MAX_SHARDS
from app.core.recipe import CombinerName, MassName, ModelName, PartitionName, Recipe
from app.runtime.plurals import counted

if TYPE_CHECKING:
    from app.services.training.rebuilds import Rebuild

STAGES = {"partitioning": "Partitioning", "training": "Training shards", "finishing": "Cleaning up"}


def train(
    shards: Annotated[
        int | None,
        Option(min=1, max=MAX_SHARDS, help="How many.", show_default="by the number of users"),
    ] = None,
    partition: Annotated[PartitionName, Option(help="How to divide users.")] = Recipe.partition,
    model: Annotated[ModelName, Option(help="The kind of sub-model.")] = Recipe.model,
    combiner: Annotated[CombinerName, Option(help="How to join their scores.")] = Recipe.combiner,
    mass: Annotated[MassName, Option(help="What OBC balances.")] = Recipe.mass,
    seed: Annotated[int, Option(min=0, max=MAX_SEED, help="Decides every draw.")] = Recipe.seed,
    assignment: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Use this assignment instead of partitioning."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Partition, train every shard, fit the combiner and publish."""
    from app.formats.assignment import read_assignment
    from app.services.admin.status import read_model
    from app.services.audit import COMMAND_LINE
    from app.services.training.rebuilds import RebuildOptions
    from app.services.training.train import start_training
    from app.services.work.waiting import work_until_rebuilt

    options = RebuildOptions(
        shards=shards, partition=partition, model=model, combiner=combiner, mass=mass, seed=seed
    )
    given = read_assignment(assignment) if assignment else None
    with opened() as deployment, progress_bar() as bar:
        task = bar.add_task(STAGES["partitioning"], total=None)

        def report(rebuild: "Rebuild") -> None:
            stage = STAGES.get(rebuild.status, "Trained")
            bar.update(
                task, description=stage, total=rebuild.shards, completed=rebuild.shards_trained
            )

        generation = start_training(deployment, options, COMMAND_LINE, given)
        report(work_until_rebuilt(deployment, generation, report))
        served = read_model(deployment)
    text = (
        f"Release {served.release}: {served.users:,} users and {served.interactions:,} interactions"
        f" in {counted(len(served.shards), 'shard')},"
        f" balance {served.balance:.4f}."
    )
    if not served.interactions:
        text += " There is no data yet: add some with `unlearnd import FILE`."
    show(served, text, as_json)


def assignment(as_json: Json = False) -> None:
    """Print each user's shard as CSV."""
    from app.formats.assignment import write_assignment
    from app.services.training.assignment import read_assignment

    with opened(must_exist=True) as deployment:
        shard_of = read_assignment(deployment)
    if as_json:
        show([{"user_id": user, "shard": shard} for user, shard in shard_of.items()], "", True)
    else:
        write_assignment(shard_of.items(), sys.stdout)
