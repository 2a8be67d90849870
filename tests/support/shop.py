"""A catalogue for the 40 items of `synthetic_pairs()`, and 12 that have no events."""


def entry(item_id, number):
    attributes = {
        "price": number * 1.5,
        "brand": f"brand-{number % 8}",
        "country": ["DE", "FR", "US"][: number % 4],
        "link": f"https://shop.example/{item_id}",
    }
    return {
        "item_id": item_id,
        "title": f"Title of {item_id}",
        "categories": ["all", f"kind-{number % 4}"],
        "attributes": attributes | ({"sale": number % 2 == 0} if number % 3 else {}),
        "published_at": 1_700_000_000 + 1000 * number,
    }


# item-0 has no entry.
ENTRIES = [entry(f"item-{n}", n) for n in range(1, 40)] + [entry(f"new-{n}", n) for n in range(12)]
ENTRY_OF = {entry["item_id"]: entry for entry in ENTRIES}
NEW = [f"new-{number}" for number in range(12)]

# Each list route, with a body that it takes.
ROUTES = [
    ("/v1/recommendations", {"user_id": "user-1"}),
    ("/v1/recommendations", {"history": ["new-3"]}),
    ("/v1/recommendations", {"user_id": "a stranger"}),
    ("/v1/similar", {"item_id": "item-5"}),
    ("/v1/similar", {"item_id": "new-5"}),
    ("/v1/trending", {}),
]


def ids(lab, path, body):
    return [item["item_id"] for item in lab.post(path, {"n": 1000, **body})["items"]]
