"""Where pins are kept."""

import json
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
