"""The settings that, with the rows and the assignment, decide every bit of a model.

Nothing here imports torch, so that commands can show their help at once.
"""

from dataclasses import dataclass
from typing import Literal

PartitionName = Literal["obc", "bkm", "hash"]
ModelName = Literal["svd", "wmf", "dmf", "lightgcn"]
CombinerName = Literal["logistic", "attention", "mean"]
MassName = Literal["interactions", "users"]
DeviceName = Literal["cpu", "cuda"]

# Raise a model's with any change that alters its bits: the next round then retrains every shard.
# Only a higher number does, or old and new workers would undo each other during an upgrade.
TRAINER_VERSIONS: dict[ModelName, int] = {"svd": 1, "wmf": 1, "dmf": 1, "lightgcn": 1}

USERS_PER_SHARD = 600
MAX_DEFAULT_SHARDS = 50


@dataclass(frozen=True)
class Recipe:
    shards: int
    partition: PartitionName = "obc"
    model: ModelName = "svd"
    combiner: CombinerName = "logistic"
    mass: MassName = "interactions"
    seed: int = 0
    device: DeviceName = "cpu"

    @property
    def trainer_version(self) -> int:
        return TRAINER_VERSIONS[self.model]


def default_shards(users: int) -> int:
    """Small shards cost quality, and many shards cost serving time."""
    return max(1, min(MAX_DEFAULT_SHARDS, users // USERS_PER_SHARD))
