"""Runs of neighbouring shards whose taste `mix` pools together, so that an erasure pools one."""

from itertools import pairwise

FEWEST_SHARDS_A_GROUP = 12


def groups_of(shards: int) -> list[range]:
    count = max(1, shards // FEWEST_SHARDS_A_GROUP)
    return [range(*ends) for ends in pairwise(shards * g // count for g in range(count + 1))]
