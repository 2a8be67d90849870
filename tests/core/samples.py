"""Small synthetic data with a known structure, and the steps that several tests share."""

import numpy as np
import torch

from app.core.rows import Rows

GROUPS = 5
DEGENERATE_SHARDS = {
    "one interaction": [("u", "i")],
    "one user": [("u", str(item)) for item in range(70)],
    "one item": [(str(user), "i") for user in range(70)],
    "identical users": [(str(user), str(item)) for user in range(9) for item in range(7)],
    "nothing in common": [(str(user), str(user)) for user in range(70)],
}


def taste_groups(users, items):
    """Train and test rows. A user knows most of one group's items, and the test holds two more."""
    rng = np.random.default_rng(0)
    train, test = [], []
    for user in range(users):
        liked = rng.permutation(np.arange(user % GROUPS, items, GROUPS))
        test += [(f"u{user:03}", f"i{item}") for item in liked[:2]]
        train += [(f"u{user:03}", f"i{item}") for item in liked[2:]]
    return Rows.from_pairs(train), Rows.from_pairs(test)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[n], second[n]) for n in first)
