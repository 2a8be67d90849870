"""What `mix` costs beside `svd`: two deployments of the same data, which take turns."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed import load
from benchmarks.speed.datasets import Dataset
from benchmarks.speed.service import Service, imported
from tests.support.splits import csv_file

ERASURES = 30
ROUNDS = 11
THROUGHPUT_SECONDS = 2


class Cost(NamedTuple):
    erasure_seconds: float
    requests: float
    stage_seconds: dict[str, float]


def against_svd(data: Path, work: Path, mode: str) -> list[Cost]:
    """Medians for `mix` and for `svd`, each with its default number of shards."""
    dataset = Dataset("ml-1m-next", csv_file(data / "ml-1m-next", "train"), shards=None)
    with ExitStack() as running:
        services = {}
        for model in ("mix", "svd"):
            stack, _ = running.enter_context(imported(dataset, mode, work))
            services[model] = Service(stack, dataset, model)
            services[model].train()
        both = services.values()
        rates = [[_rate(service) for service in both] for _ in range(ROUNDS)]
        erasures = [[service.erase_one() for service in both] for _ in range(ERASURES)]
        stages = {model: s.stage_seconds(cause="erasure") for model, s in services.items()}
    medians = np.median(erasures, axis=0), np.median(rates, axis=0)
    return list(map(Cost, *medians, stages.values()))


def _rate(service: Service) -> float:
    return load.requests_a_second(service.port, service.users_to_ask_for(), THROUGHPUT_SECONDS)
