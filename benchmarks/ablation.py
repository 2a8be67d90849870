"""What each part of `mix` is worth, and what it costs to want two users behind each link."""

import argparse
from pathlib import Path
from unittest.mock import patch

from app.core.models.mix import PARTS
from app.services.training.rebuilds import RebuildOptions
from benchmarks.speed import report
from tests.support.data import DATA
from tests.support.quality import CASES

NAMES = ("ml-1m-next", "amazon-beauty", "gowalla", "ml-100k by date")
TEST_USERS = 3000


def without(part: str, name: str, data: Path) -> float:
    others = {other: PARTS[other] for other in PARTS if other != part}
    with patch.dict(PARTS, others, clear=True):
        return CASES[name].score(data, RebuildOptions(), TEST_USERS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=DATA)
    parser.add_argument("--only", nargs="+", choices=CASES, default=NAMES)
    arguments = parser.parse_args()
    report.heading("data", "whole", *(f"no {part}" for part in PARTS), "2 users a link")
    for name in arguments.only:
        whole, private = (
            CASES[name].score(arguments.data, RebuildOptions(min_link_users=fewest), TEST_USERS)
            for fewest in (1, 2)
        )
        figures = [*(without(part, name, arguments.data) for part in list(PARTS)), private]
        report.row(name, f"{whole:.4f}", *(f"{figure / whole - 1:+.1%}" for figure in figures))


if __name__ == "__main__":
    main()
