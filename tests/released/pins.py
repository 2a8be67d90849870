"""Where pins are kept, and how a pinned answer is compared with today's."""

import json
from math import isclose
from pathlib import Path

PINS = Path(__file__).parent / "pins"
# Holds only the training of trainer versions that no release has yet.
UNRELEASED = PINS / "unreleased"
RELEASES = sorted(path.parent.name for path in PINS.glob("*/openapi.json"))


def read(path):
    return json.loads(path.read_text())


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")


def differences(pinned, found, where):
    """What `found` lacks or has changed. It may have more fields."""
    if isinstance(pinned, dict) and isinstance(found, dict):
        for name, value in pinned.items():
            if name in found:
                yield from differences(value, found[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
    elif isinstance(pinned, list) and isinstance(found, list) and len(pinned) == len(found):
        for place, pair in enumerate(zip(pinned, found, strict=True)):
            yield from differences(*pair, f"{where}[{place}]")
    elif isinstance(pinned, float) and isinstance(found, float):
        if not isclose(pinned, found):
            yield f"{where} was {pinned} and is {found}"
    elif pinned != found:
        yield f"{where} was {pinned!r} and is {found!r}"


def scores_of(answer):
    return {item["item_id"]: item["score"] for item in answer["items"]}


def distance(pinned, found):
    """The greatest change of a pinned item's score, as a share of the greatest pinned score."""
    gap = max(abs(score - found.get(item, float("inf"))) for item, score in pinned.items())
    return gap / max(map(abs, pinned.values()))
