"""The measurements. Each ratio's two sides are from the same run, and mostly take turns."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from app.core.recipe import Recipe
from benchmarks.scale import deployments
from benchmarks.scale.live import erasures_among_events
from benchmarks.scale.quality import ndcg_by_user, standard_error
from benchmarks.scale.tiles import Original, Tiles
from benchmarks.speed import load, peer
from benchmarks.speed.service import Service
from benchmarks.speed.serving import compare_latency, compare_serving
from benchmarks.speed.table import Table
from tests.support.stack import Stack

ERASURES = 15
TURNS = 5
REQUESTS_A_TURN = 200
TEST_USERS = 4_000
# Long enough for a wave of refreshes to be trained and published.
LIVE_SECONDS = 300
REPLICA_GIGABYTES, OTHER_GIGABYTES = 2, 6


class Family(NamedTuple):
    cutoff: int
    quality_must: float
    quality_aim: float


FAMILIES = {"gowalla": Family(20, 0.97, 1), "ml-1m-next": Family(10, 0.95, 0.99)}


class Case(NamedTuple):
    family: str
    copies: int
    variant: str = ""


MILLION_ITEMS, MOST_ROWS = Case("gowalla", 25), Case("ml-1m-next", 100)
AGAINST_PEER, TEN_MILLION_ROWS = Case("gowalla", 10), Case("ml-1m-next", 10)


@dataclass
class Measured:
    name: str
    tiles: Tiles
    shards: int
    training_seconds: float
    rebuild_stages: dict[str, float]
    ndcg: np.ndarray | None = None
    request_seconds: float = 0
    erasure_seconds: float = 0
    erasure_stages: dict[str, float] = field(default_factory=dict)
    gigabytes: tuple[float, float] = (0, 0)


@dataclass
class Run:
    work: Path
    originals: dict[str, Original]
    shrink: int
    table: Table = field(default_factory=Table)
    measured: dict[Case, Measured] = field(default_factory=dict)
    # Stopped, and their folders kept until `verify`.
    _to_verify: dict[str, Stack] = field(default_factory=dict)
    folders: ExitStack = field(default_factory=ExitStack)

    def tiles_of(self, case: Case) -> Tiles:
        copies = min(case.copies, 1 + -(-case.copies // self.shrink))
        return Tiles(self.originals[case.family], copies, case.variant == "shared")

    def import_all(self, cases: Sequence[Case]) -> None:
        """Two at a time, the largest first: only their memory is held to a limit."""
        plain = [case._replace(variant="") if case.variant == "hash" else case for case in cases]
        distinct = {self.tiles_of(case).name: case for case in plain}
        ordered = sorted(distinct.values(), key=lambda case: -self.tiles_of(case).rows)
        with ThreadPoolExecutor(2) as pool:
            costs = pool.map(
                lambda case: deployments.import_once(self.tiles_of(case), self.work), ordered
            )
            for case, (cost, is_old) in zip(ordered, costs, strict=True):
                if case in (MILLION_ITEMS, MOST_ROWS):
                    when = " in an earlier run" * is_old
                    what = f"import ({cost.seconds:.0f} s{when}), {self.tiles_of(case).name}"
                    self.table.memory(f"Peak memory, {what}", cost.gigabytes, OTHER_GIGABYTES)

    def measure_family(self, cases: Sequence[Case]) -> None:
        """One copy stays up, and takes turns with each larger deployment."""
        single = Case(cases[0].family, 1)
        with ExitStack() as running:
            reference = self._train(single, self._start(single, running))
            for case in cases:
                with ExitStack() as case_running:
                    stack = self._start(case, case_running)
                    self._compare(case, stack, self._train(case, stack), reference)
        if {MOST_ROWS, TEN_MILLION_ROWS} <= set(cases):
            large, small = self.measured[MOST_ROWS], self.measured[TEN_MILLION_ROWS]
            ours, theirs = (m.training_seconds / m.tiles.rows * 1e6 for m in (large, small))
            what = f"Full training for each row, {large.name} against {small.name}"
            self.table.at_most(what, f"{ours:.2f} µs", f"{theirs:.2f} µs", ours / theirs, 1.5, 1)

    def measure_synthetic(self) -> None:
        case, table = Case("synthetic", 1), self.table
        refit, model = peer.refit(self.tiles_of(case).matrix, self._peer_threads)
        with ExitStack() as running:
            stack = self._start(case, running)
            service = self._train(case, stack)
            took = median(service.erase_one() for _ in range(self._few(ERASURES)))
            self._note(case, service, took, median(self._request_seconds(service)))
            table.faster("One erasure, synthetic, against the refit", took, refit, 100, 250)
            compare_serving(table, stack, service, model, 0.7, 1, self._few(TURNS))
            compare_latency(table, service, "embedded", self._few(TURNS))
            service.train(shards=1)
            unsharded = service.erase_one()
            table.faster("One erasure, synthetic, against one shard", took, unsharded, 20, 40)

    def measure_production(self) -> None:
        tiles = Tiles(self.originals["synthetic"])
        with deployments.in_production(tiles, self.work) as stack:
            service = Service(stack, tiles, Recipe.model)
            service.train()
            compare_latency(self.table, service, "production", self._few(TURNS))

    def verify(self) -> None:
        """At the end and side by side, since only their memory counts."""
        with ThreadPoolExecutor(2) as pool:
            stacks = self._to_verify.values()
            costs = pool.map(lambda stack: deployments.run_watched(stack, "verify"), stacks)
            for name, cost in zip(self._to_verify, costs, strict=True):
                what = f"Peak memory, verify ({cost.seconds:.0f} s), {name}"
                self.table.memory(what, cost.gigabytes, OTHER_GIGABYTES)

    @cached_property
    def _peer_threads(self) -> tuple[int, int]:
        """Chosen on a part of the data, which costs less than three refits."""
        matrix = Tiles(next(iter(self.originals.values()))).matrix
        return peer.best_threads(matrix[: matrix.indptr.searchsorted(500_000)])

    def _few(self, count: int) -> int:
        return max(count // self.shrink, 2)

    def _start(self, case: Case, running: ExitStack) -> Stack:
        is_verified = case in (MILLION_ITEMS, MOST_ROWS)
        owner = self.folders if is_verified else running
        folder = Path(owner.enter_context(TemporaryDirectory(dir=self.work)))
        tiles = self.tiles_of(case)
        stack = running.enter_context(deployments.copy_of(tiles, self.work, folder))
        if is_verified:
            self._to_verify[tiles.name] = stack
        return stack

    def _train(self, case: Case, stack: Stack) -> Service:
        tiles, is_hashed = self.tiles_of(case), case.variant == "hash"
        service = Service(stack, tiles, Recipe.model)
        seconds = service.train(partition="hash" if is_hashed else "obc")
        name = tiles.name + ", by hash" * is_hashed
        measured = Measured(name, tiles, service.shards, seconds, service.rebuild_seconds())
        if case.family in FAMILIES and not case.variant:
            sampled, cutoff = self._few(TEST_USERS), FAMILIES[case.family].cutoff
            measured.ndcg = ndcg_by_user(tiles, service.port, sampled, cutoff)
        self.measured[case] = measured
        return service

    def _compare(self, case: Case, stack: Stack, service: Service, reference: Service) -> None:
        single, table = Case(case.family, 1), self.table
        measured, family = self.measured[case], FAMILIES[case.family]
        name, both = measured.name, (service, reference)
        if (ours := measured.ndcg) is not None:
            theirs = self.measured[single].ndcg
            error = standard_error(ours, theirs)
            what = f"NDCG@{family.cutoff}, {name}, against one copy (ratio ± {error:.3f})"
            means = f"{ours.mean():.4f}", f"{theirs.mean():.4f}"
            ratio = ours.mean() / theirs.mean()
            table.at_least(what, *means, ratio, family.quality_must, family.quality_aim)
        turns = [[self._request_seconds(side) for side in both] for _ in range(self._few(TURNS))]
        requests = np.median(turns, axis=(0, 2))
        if case == MILLION_ITEMS:
            times = (f"{seconds * 1000:.2f} ms" for seconds in requests)
            what = f"One request, {name}, against one copy"
            table.at_most(what, *times, requests[0] / requests[1], 1.5, 1.1)
        turns = [[side.erase_one() for side in both] for _ in range(self._few(ERASURES))]
        erasures = np.median(turns, axis=0)
        table.share(f"One erasure, {name}, against one copy", *erasures, 2, 1.2)
        for noted in zip((case, single), both, erasures, requests, strict=True):
            self._note(*noted)
        if case in (MILLION_ITEMS, MOST_ROWS):
            table.memory(f"Peak memory, replica, {name}", measured.gigabytes[0], REPLICA_GIGABYTES)
            table.memory(f"Peak memory, worker, {name}", measured.gigabytes[1], OTHER_GIGABYTES)
        if case == MOST_ROWS:
            self._measure_live(service, measured, erasures[0])
        if case == AGAINST_PEER:
            refit, model = peer.refit(measured.tiles.matrix, self._peer_threads)
            table.faster(f"One erasure, {name}, against the refit", erasures[0], refit, 60, 200)
            compare_serving(table, stack, service, model, 2, 5, self._few(TURNS))

    def _measure_live(self, service: Service, measured: Measured, calm: float) -> None:
        took = erasures_among_events(service, measured.tiles, LIVE_SECONDS / self.shrink)
        for what, seconds in ("One erasure", median(took)), (f"Slowest of {len(took)}", max(took)):
            what += f", {measured.name}, while events arrive, against the median with none"
            self.table.unbound(what, f"{seconds:.3g} s", f"{calm:.3g} s", seconds / calm)
        what = f"Peak memory, replica, {measured.name}, while events arrive"
        self.table.memory(what, service.peak_gigabytes()[0], REPLICA_GIGABYTES)

    def _request_seconds(self, service: Service) -> list[float]:
        users = service.users_to_ask_for()[: self._few(REQUESTS_A_TURN)]
        return load.one_by_one(service.port, users, 10)[1]

    def _note(self, case: Case, service: Service, erasure: float, request: float) -> None:
        measured = self.measured[case]
        measured.erasure_seconds, measured.request_seconds = erasure, request
        measured.erasure_stages = service.stage_seconds(cause="erasure")
        measured.gigabytes = service.peak_gigabytes()
