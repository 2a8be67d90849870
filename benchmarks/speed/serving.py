"""Serving under load: against the bare route, and against itself while it erases."""

import subprocess
import sys
from statistics import median

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares

from benchmarks.speed import load, peer
from benchmarks.speed.service import Service
from benchmarks.speed.table import Table
from tests.support.servers import free_port, is_listening, wait_until
from tests.support.stack import Stack

# A shared machine's speed changes within seconds, so the two sides take turns, and medians count.
ROUNDS = 11
THROUGHPUT_SECONDS = 2
LATENCY_SECONDS = 4


def compare_serving(
    table: Table,
    stack: Stack,
    service: Service,
    model: AlternatingLeastSquares,
    must: float = 0.5,
    aim: float = 1,
    turns: int = ROUNDS,
) -> None:
    model_file, port = stack.folder / "als.npz", free_port()
    model.save(model_file)
    url = stack.environment.get("UNLEARND_DATABASE_URL", f"sqlite:///{stack.home}/unlearnd.db")
    url = url.replace("postgresql://", "postgresql+psycopg://")
    with subprocess.Popen(
        [sys.executable, "-m", peer.__name__, model_file, url, str(port)]
    ) as bare:
        try:
            wait_until(lambda: is_listening(port))
            path = max(peer.PATHS, key=lambda path: _rate(port, path, service))
            _rate(service.port, load.OURS, service)
            rounds = [
                (_rate(service.port, load.OURS, service), _rate(port, path, service))
                for _ in range(turns)
            ]
        finally:
            bare.terminate()
    ours, theirs = np.median(rounds, axis=0)
    what = f"Requests a second, {service.dataset.name}, against a bare route"
    table.at_least(what, f"{ours:.0f}", f"{theirs:.0f}", ours / theirs, must, aim)


def _rate(port: int, path: str, service: Service) -> float:
    return load.requests_a_second(port, service.users_to_ask_for(), THROUGHPUT_SECONDS, path)


def half_load(service: Service) -> float:
    return _rate(service.port, load.OURS, service) / 2


def compare_latency(table: Table, service: Service, mode: str, turns: int = ROUNDS) -> None:
    rounds, erasures = [], 0
    for _ in range(turns):
        rate = half_load(service)
        asking = (service.port, service.users_to_ask_for(), LATENCY_SECONDS, rate)
        calm = load.latencies(*asking)
        busy, erased = load.latencies_while_erasing(*asking, service.victims, service.port)
        rounds.append(np.quantile([busy, calm], 0.99, axis=1) * 1000)
        erasures += erased
    sides = np.transpose(rounds)
    ours, theirs = (f"{median(p99):.1f} ms ({min(p99):.1f}–{max(p99):.1f})" for p99 in sides)
    what = f"99th-percentile latency at half load during {erasures} erasures, against none, {mode}"
    table.at_most(what, ours, theirs, median(sides[0]) / median(sides[1]), 3, 1.5)
