"""What delays requests during erasures: the replica's own part in them, or any work beside it."""

import argparse
import os
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import numpy as np
import psutil

from app.core.recipe import Recipe
from benchmarks.scale import deployments
from benchmarks.scale.tiles import Original, Tiles
from benchmarks.speed import load, report
from benchmarks.speed.service import Service
from benchmarks.speed.serving import LATENCY_SECONDS, half_load
from workers.main import NICENESS

# A tail is unsteady, so more than the other benchmarks take.
ROUNDS = 21
NOTHING = "nothing"
# Each prints a line when it is under way. The copied bytes fit no processor's cache.
PROGRAMS = {
    "a loop that touches no memory": "print()\nwhile True: pass",
    "a loop that copies memory": (
        "a = b'x' * 2**28\nb = memoryview(bytearray(a))\nprint()\nwhile True: b[:] = a"
    ),
}

# The port, the users, the seconds and the rate.
Asking = tuple[int, Sequence[str], float, float]


def beside_program(program: str, cores: set[int], asking: Asking) -> list[float]:
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE) as process:
        try:
            os.setpriority(os.PRIO_PROCESS, process.pid, NICENESS)
            keep_to(cores, process.pid)
            process.stdout.readline()
            took = load.latencies(*asking)
            assert process.poll() is None, "The program beside the requests has ended."
            return took
        finally:
            process.kill()


def beside_erasures(service: Service, asking: Asking) -> list[float]:
    return load.latencies_while_erasing(*asking, service.victims, service.port)[0]


def keep_to(cores: set[int], *pids: int) -> None:
    """Threads that start later inherit it."""
    for pid in pids:
        for thread in psutil.Process(pid).threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)


def measure(title: str, asked: Service, other: Service, cores: set[int], rounds: int) -> None:
    ways: dict[str, Callable[[Asking], list[float]]] = {
        NOTHING: lambda asking: load.latencies(*asking),
        **{name: partial(beside_program, program, cores) for name, program in PROGRAMS.items()},
        "another deployment's erasures": partial(beside_erasures, other),
        "its own erasures": partial(beside_erasures, asked),
    }
    milliseconds, shuffler = defaultdict(list), random.Random(0)
    for _ in range(rounds):
        rate = half_load(asked)
        for name in shuffler.sample(list(ways), len(ways)):
            took = ways[name]((asked.port, asked.users_to_ask_for(), LATENCY_SECONDS, rate))
            milliseconds[name].append(np.quantile(took, [0.5, 0.99]) * 1000)
    report.heading(title, "median, ms", "99th percentile, ms", "its quartiles", "ratio")
    calm = np.median(milliseconds[NOTHING], axis=0)[1]
    for name in ways:
        medians, tails = np.transpose(milliseconds[name])
        low, tail, high = np.quantile(tails, [0.25, 0.5, 0.75])
        figures = f"{np.median(medians):.1f}", f"{tail:.1f}", f"{low:.1f}–{high:.1f}"
        report.row(name, *figures, f"{tail / calm:.1f}×")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=report.MODES, default="embedded")
    parser.add_argument(
        "--apart",
        action="store_true",
        help="give half of the cores to the replica and the load, and half to the work beside them",
    )
    parser.add_argument("--shrink", type=int, default=1, help="a trial with an Nth of everything")
    report.add_work_folder(parser)
    options = parser.parse_args()
    if options.shrink < 1:
        parser.error("--shrink must be 1 or more.")
    if options.apart and len(os.sched_getaffinity(0)) < 2:
        parser.error("--apart needs two cores.")
    return options


def main() -> None:
    options = parse_options()
    tiles = Tiles(Original.synthetic(options.shrink))
    deploy = deployments.in_production if options.mode == "production" else deployments.embedded
    with ExitStack() as running:

        def trained() -> Service:
            stack = running.enter_context(deploy(tiles, options.work))
            service = Service(stack, tiles, Recipe.model)
            service.train()
            return service

        asked, other = trained(), trained()
        cores = os.sched_getaffinity(0)
        if options.apart:
            replica, worker = asked.pids()
            serving = set(sorted(cores)[: len(cores) // 2])
            cores -= serving
            keep_to(serving, replica, os.getpid())
            keep_to(cores, worker, *other.pids())
        title = f"{options.mode}{', apart' * options.apart}: requests beside"
        measure(title, asked, other, cores, max(ROUNDS // options.shrink, 2))


if __name__ == "__main__":
    main()
