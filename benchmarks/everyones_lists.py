"""`unlearnd recommend --all` against the HTTP route, in users a second, on one deployment."""

import argparse
import sys
import time
from statistics import median

from benchmarks.speed import load, report
from benchmarks.speed.datasets import Dataset
from benchmarks.speed.service import Service, imported
from tests.support.splits import csv_file
from tests.support.stack import Stack

TARGET = 5
HTTP_SECONDS = 4


def main() -> int:
    parser = report.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["ml-1m-next", "amazon-beauty", "diginetica"])
    parser.add_argument("--mode", choices=report.MODES, default="embedded")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    report.heading(
        "data", "users", "route", "file, one process", "file", "with the command's start"
    )
    ratios = []
    for name in options.sets:
        users, route, *files = users_a_second(name, options)
        ratios.append(files[1] / route)
        rates = (f"{rate:,.0f}: {rate / route:.1f}×" for rate in files)
        report.row(name, f"{users:,}", f"{route:,.0f}", *rates)
    return int(min(ratios) < TARGET)


def users_a_second(name: str, options: argparse.Namespace) -> tuple[float, ...]:
    """The users, and the medians of the route, one process, all processes and the whole command."""
    dataset = Dataset(name, csv_file(options.data / name, "train"), shards=None)
    with imported(dataset, options.mode, options.work) as (stack, _):
        service = Service(stack, dataset, options.model)
        service.train()
        rounds, users = [], len(dataset.shuffled_users())
        for _ in range(options.rounds):
            asked = service.users_to_ask_for()
            route = load.requests_a_second(service.port, asked, HTTP_SECONDS)
            alone, _ = _rates(stack, users, "--processes", 1)
            rounds.append((route, alone, *_rates(stack, users)))
    return users, *map(median, zip(*rounds, strict=True))


def _rates(stack: Stack, users: int, *flags: object) -> tuple[float, float]:
    """From loading the release to the finished file, and from the process's start to its end."""
    started = time.perf_counter()
    done = stack.json("recommend", "--all", "--output", "lists.csv", *flags)
    seconds = time.perf_counter() - started
    assert (done["users"], done["items"]) == (users, 10 * users), done
    return users / done["seconds"], users / seconds


if __name__ == "__main__":
    sys.exit(main())
