"""The events behind the pins. Never change a sample that a pin was made from: add another."""

from functools import partial
from random import Random

JANUARY_2025 = 1_735_689_600
TASTES = 6


def tastes(users, items, mean_length):
    """Each user mostly meets one taste's items. Only `random()` is the same in every Python."""
    draw = Random(0).random
    return [
        {
            "user_id": f"user-{user}",
            "item_id": f"item-{_item(user, items, draw)}",
            "value": 1 + int(5 * draw()),
            "timestamp": JANUARY_2025 + int(300 * 86400 * draw()),
        }
        for user in range(users)
        for _ in range(3 + int(2 * (mean_length - 3) * draw()))
    ]


def _item(user, items, draw):
    rank = int(items // TASTES * draw() * draw())
    return TASTES * rank + (user % TASTES if draw() < 0.7 else int(TASTES * draw()))


deployment_events = partial(tastes, users=60, items=42, mean_length=12)

# The large one exceeds the models' ranks. In each, one shard is sparse enough for links.
TRAINING_SAMPLES = {
    "small": partial(tastes, users=64, items=84, mean_length=10),
    "large": partial(tastes, users=260, items=360, mean_length=10),
}
