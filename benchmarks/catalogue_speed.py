"""What filters, changes and new items cost a request, over HTTP, in a large catalogue."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import quote

from benchmarks.scale.tiles import Tiles
from benchmarks.speed import load
from benchmarks.speed.datasets import Dataset
from benchmarks.speed.service import Service, imported

CATEGORIES = 100
CHANGES_A_SECOND = 100
ITEMS_A_REQUEST = 10_000
SECONDS = 3

PLAIN = "no filter and no change"
FILTERS = {
    "a category that holds 1%": lambda draw: f"category=shelf-{draw.randrange(CATEGORIES)}",
    "a price that 50% are under": lambda draw: (
        "filter=" + quote(json.dumps({"price": {"lte": draw.uniform(49, 51)}}))
    ),
}
BATCHED = f"{CHANGES_A_SECOND} changes a second, ten a request"
SINGLY = f"{CHANGES_A_SECOND} changes a second, one a request"
WITH_NEW = "a tenth as many new items"


def items_of(tiles: Tiles) -> int:
    return tiles.copies * len(tiles.original.train.item_ids)


def synthetic_entry(item: int, draw: random.Random) -> dict[str, object]:
    """Drawn without regard to who met the item, so a filter finds few among the best."""
    shelf = draw.randrange(CATEGORIES)
    return {
        "item_id": str(item),
        "title": f"The synthetic product with the number {item}",
        "categories": [f"aisle-{shelf // 10}", f"shelf-{shelf}"],
        "attributes": {
            "price": round(draw.uniform(0, 100), 2),
            "stock": draw.randrange(50),
            "brand": f"brand-{draw.randrange(5_000)}",
            "country": draw.sample(["DE", "FR", "IT", "ES", "US"], 2),
        },
    }


def requests_a_second(
    tiles: Tiles, model: str, mode: str, work: Path, rounds: int
) -> dict[str, float]:
    """The median under each condition. They take turns, so that a slow minute hits all."""
    draw, items = random.Random(0), items_of(tiles)
    rates = defaultdict(list)
    tiles.write(path := work / "catalogue-rows.parquet")
    with imported(Dataset(tiles.name, path, shards=None), mode, work) as (stack, _):
        path.unlink()
        service = Service(stack, tiles, model)
        service.train()

        def add(first: int, stop: int) -> None:
            for start in range(first, stop, ITEMS_A_REQUEST):
                some = range(start, min(start + ITEMS_A_REQUEST, stop))
                service.post("/v1/items", {"items": [synthetic_entry(i, draw) for i in some]})

        def asking(more: Callable[[random.Random], str] = lambda _: "") -> float:
            users = [f"{user}&{more(draw)}" for user in service.users_to_ask_for()[:20_000]]
            return load.requests_a_second(service.port, users, SECONDS)

        def changing(at_once: int) -> float:
            bodies, users = _changes(draw, items, at_once), service.users_to_ask_for()
            return load.requests_a_second_while_posting(
                service.port, users, SECONDS, "/v1/items", bodies, CHANGES_A_SECOND / at_once
            )

        add(0, items)
        conditions = {
            PLAIN: asking,
            **{name: partial(asking, more) for name, more in FILTERS.items()},
            BATCHED: partial(changing, 10),
            SINGLY: partial(changing, 1),
        }
        asking()
        for _ in range(rounds):
            for name, measure in conditions.items():
                rates[name].append(measure())
        add(items, items + items // 10)
        rates[WITH_NEW] = [asking() for _ in range(rounds)]
    return {name: median(measured) for name, measured in rates.items()}


def _changes(draw: random.Random, items: int, at_once: int) -> Iterator[str]:
    while True:
        entries = [synthetic_entry(draw.randrange(items), draw) for _ in range(at_once)]
        yield json.dumps({"items": [e | {"available": draw.random() > 0.1} for e in entries]})
