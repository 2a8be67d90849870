"""Our side of every ratio: the real service, timed from outside over HTTP."""

import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Protocol

import psutil

from benchmarks.speed import load
from benchmarks.speed.datasets import Dataset
from tests.support.servers import wait_until
from tests.support.stack import Stack, stack_in

BURST_CLIENTS = 8
MOST_USERS_A_TURN = 20_000


@contextmanager
def imported(dataset: Dataset, mode: str, work: Path) -> Iterator[tuple[Stack, float]]:
    """A new deployment, and the seconds that the whole `unlearnd import` command took."""
    with TemporaryDirectory(dir=work) as folder, stack_in(mode, folder) as stack:
        stack.run("migrate")
        started = time.perf_counter()
        stack.run("import", dataset.path.resolve())
        yield stack, time.perf_counter() - started


class HasUsers(Protocol):
    @property
    def name(self) -> str: ...

    def shuffled_users(self) -> list[str]: ...


class Service:
    def __init__(self, stack: Stack, dataset: HasUsers, model: str) -> None:
        self.dataset = dataset
        self._model = model
        self._stack = stack
        self._server = stack.start()
        self._client = self._server.client
        self.port = self._client.base_url.port
        users = dataset.shuffled_users()
        self.victims = iter(users)
        self._users = users
        self._shuffler = random.Random(0)
        # An erasure on the empty service ends only when the worker is up.
        self._server.erase(user_ids=["nobody"])

    def train(self, shards: int | None = None, partition: str = "obc") -> float:
        started = time.perf_counter()
        options = {"shards": shards, "model": self._model, "partition": partition}
        asked = self._client.post("/v1/rebuilds", json=options)
        location = asked.headers["location"]

        def is_served() -> bool:
            rebuild = self._client.get(location).json()
            assert rebuild["status"] != "failed", rebuild
            time.sleep(max(0.05, (time.perf_counter() - started) / 200))
            return rebuild["status"] in ("finishing", "completed")

        wait_until(is_served, 3600)
        wait_until(lambda: self._client.get("/v1/model").json()["generation"] == asked.json()["id"])
        seconds = time.perf_counter() - started
        wait_until(lambda: self._client.get(location).json()["status"] == "completed", 600)
        self.shards = self._client.get(location).json()["shards"]
        return seconds

    def erase_one(self) -> float:
        """From the POST to the answer that says `completed`."""
        user = next(self.victims)
        started = time.perf_counter()
        erasure = self._server.erase(user_ids=[user])
        seconds = time.perf_counter() - started
        assert erasure["before"]["digest"] != erasure["after"]["digest"], erasure
        return seconds

    def expire(self, before: float) -> tuple[float, int]:
        """The seconds from the POST until it is `completed`, and the rows that it deleted."""
        started, patient = time.perf_counter(), {"params": {"wait": 100}, "timeout": 3600}
        answer = self._client.post("/v1/expiries", json={"before": before}, **patient)
        expiry = answer.raise_for_status().json()
        while expiry["status"] != "completed":
            assert expiry["status"] != "failed", expiry
            expiry = self._client.get(answer.headers["location"], **patient).json()
        return time.perf_counter() - started, expiry["rows_deleted"]

    def erase_burst(self, count: int) -> float:
        """Each user in a request of their own, from the first POST until all are `completed`."""

        def open_erasures() -> list[dict[str, str]]:
            wanted = {"status": "open", "limit": 1}
            return self._client.get("/v1/erasures", params=wanted).json()["items"]

        started = time.perf_counter()
        load.post_erasures(self.port, islice(self.victims, count), BURST_CLIENTS)
        while newest := open_erasures():
            waited = self._client.get(f"/v1/erasures/{newest[0]['id']}", params={"wait": 100})
            assert waited.json()["status"] != "failed", waited.text
        return time.perf_counter() - started

    def post(self, path: str, body: object) -> None:
        self._client.post(path, json=body).raise_for_status()

    def users_to_ask_for(self) -> Sequence[str]:
        """Every user, or more than a turn can ask for, in a new order each time."""
        return self._shuffler.sample(self._users, min(len(self._users), MOST_USERS_A_TURN))

    def stage_seconds(self, **wanted: str) -> dict[str, float]:
        """The median of each stage of the latest jobs."""
        wanted |= {"status": "completed", "limit": "90"}
        stages = defaultdict(list)
        for job in reversed(self._client.get("/v1/jobs", params=wanted).json()["items"]):
            for stage, seconds in job["timings"].items():
                stages[f"{job['kind']}: {stage}"].append(seconds)
        return {stage: median(seconds) for stage, seconds in stages.items()}

    def rebuild_seconds(self) -> dict[str, float]:
        """Each stage of the rebuilds so far, summed over their jobs."""
        stages: dict[str, float] = defaultdict(float)
        wanted = {"cause": "rebuild", "status": "completed", "limit": 100}
        while True:
            page = self._client.get("/v1/jobs", params=wanted).json()
            for job in page["items"]:
                for stage, seconds in job["timings"].items():
                    if stage != "queue":
                        stages[f"{job['kind']}: {stage}"] += seconds
            if not page["next"]:
                return dict(sorted(stages.items()))
            wanted["before"] = page["next"]

    def pids(self) -> tuple[int, int]:
        """Of the replica and the worker."""
        replica = self._server.process.pid
        others = [*self._stack.processes, *psutil.Process(replica).children()]
        (worker,) = {process.pid for process in others} - {replica}
        return replica, worker

    def peak_gigabytes(self) -> tuple[float, float]:
        """The most that the replica and the worker have ever held."""
        replica, worker = self.pids()
        return peak_gigabytes(replica), peak_gigabytes(worker)


def peak_gigabytes(pid: int) -> float:
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e9
    )
