"""Quality, time and memory up to 99 million rows and a million items, against their targets."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.scale.plot import plot
from benchmarks.scale.run import FAMILIES, Case, Measured, Run
from benchmarks.scale.tiles import Original
from benchmarks.speed import report

TILED = re.compile(rf"({'|'.join(FAMILIES)})-x([2-9]|[1-9]\d+)(?:-(shared|hash))?")
SYNTHETIC = ("synthetic", "synthetic-production")
EVERYTHING = (
    *(f"gowalla-{each}" for each in ("x10", "x10-shared", "x10-hash", "x25")),
    *(f"ml-1m-next-{each}" for each in ("x10", "x10-shared", "x10-hash", "x100")),
    *SYNTHETIC,
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds {' and '.join(FAMILIES)}")
    parser.add_argument(
        "--only",
        nargs="+",
        default=EVERYTHING,
        metavar="SET",
        help=f"of {', '.join(EVERYTHING)}, or with another number of copies",
    )
    parser.add_argument(
        "--shrink",
        type=int,
        default=1,
        metavar="N",
        help="a trial with an Nth of the users, copies and turns, whose figures say little",
    )
    parser.add_argument("--no-verify", action="store_true", help="leave `unlearnd verify` out")
    parser.add_argument("--plot", type=Path, help="write a picture here")
    report.add_work_folder(parser)
    options = parser.parse_args()
    if unknown := [n for n in options.only if n not in SYNTHETIC and not TILED.fullmatch(n)]:
        parser.error(f"--only does not know {unknown[0]}. Choose from {', '.join(EVERYTHING)}.")
    if options.shrink < 1:
        parser.error("--shrink must be 1 or more.")
    return options


def print_details(measured: Sequence[Measured]) -> None:
    report.heading("data", "rows", "shards", "training", "erasure", "request", "replica", "worker")
    for each in measured:
        report.row(
            each.name,
            f"{each.tiles.rows:,}",
            each.shards,
            f"{each.training_seconds:.1f} s",
            f"{each.erasure_seconds:.2f} s",
            f"{each.request_seconds * 1000:.2f} ms",
            *(f"{peak:.2f} GB" for peak in each.gigabytes),
        )
    report.stages(*((m.name, m.erasure_stages) for m in measured), title="an erasure, median ms")
    report.stages(*((m.name, m.rebuild_stages) for m in measured), title="a rebuild, ms in all")


def main() -> int:
    options = parse_options()
    named = filter(None, map(TILED.fullmatch, dict.fromkeys(options.only)))
    cases = [Case(found[1], int(found[2]), found[3] or "") for found in named]
    families = list(dict.fromkeys(case.family for case in cases))
    originals = {name: Original.read(options.data / name, options.shrink) for name in families}
    if set(SYNTHETIC) & set(options.only):
        originals["synthetic"] = Original.synthetic(options.shrink)
    singles = [*families, *({"synthetic"} & set(options.only))]

    run = Run(options.work, originals, options.shrink)
    report.heading("what", "ours", "against", "ratio", "must", "verdict")
    with run.folders:
        run.import_all([*cases, *(Case(name, 1) for name in singles)])
        try:
            for family in families:
                run.measure_family([case for case in cases if case.family == family])
            if "synthetic" in options.only:
                run.measure_synthetic()
            if "synthetic-production" in options.only:
                run.measure_production()
            if not options.no_verify:
                run.verify()
        finally:
            # A long run that is stopped or fails still shows what it has.
            print_details(list(run.measured.values()))
    if options.plot:
        plot(options.plot, list(run.measured.values()))
    return int(bool(run.table.missed))


if __name__ == "__main__":
    sys.exit(main())
