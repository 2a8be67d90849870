"""Imported databases that later runs reuse, and commands whose memory is watched."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.scale.tiles import Tiles
from benchmarks.speed.service import peak_gigabytes
from tests.support.stack import Stack, stack_in


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def run_watched(stack: Stack, *arguments: object) -> Cost:
    """The peak is that of its largest process. `getrusage` would count this one's memory in."""
    started, peak = time.perf_counter(), 0.0
    process = stack.spawn("unlearnd", *arguments)
    stack.processes.remove(process)
    try:
        while process.poll() is None:
            # A process that has just ended has no figure.
            with suppress(psutil.Error, OSError, TypeError):
                family = [process, *psutil.Process(process.pid).children(recursive=True)]
                peak = max(peak, *(peak_gigabytes(member.pid) for member in family))
            time.sleep(0.2)
    finally:
        process.kill()
    assert process.returncode == 0, stack.log_text()[-4000:]
    return Cost(time.perf_counter() - started, peak)


def import_once(tiles: Tiles, work: Path) -> tuple[Cost, bool]:
    """What the import into SQLite cost, and whether an earlier run did it."""
    folder = _kept_folder(tiles, work)
    record = folder / "import.json"
    if not (is_old := record.exists()):
        shutil.rmtree(folder, ignore_errors=True)
        with Stack(folder) as stack:
            record.write_text(json.dumps(_import(stack, tiles)))
    return Cost(*json.loads(record.read_text())), is_old


def copy_of(tiles: Tiles, work: Path, folder: Path) -> Stack:
    shutil.copytree(_kept_folder(tiles, work) / "home", folder / "home")
    return Stack(folder)


@contextmanager
def embedded(tiles: Tiles, work: Path) -> Iterator[Stack]:
    import_once(tiles, work)
    with TemporaryDirectory(dir=work) as folder, copy_of(tiles, work, Path(folder)) as stack:
        yield stack


@contextmanager
def in_production(tiles: Tiles, work: Path) -> Iterator[Stack]:
    with TemporaryDirectory(dir=work) as folder, stack_in("production", folder) as stack:
        _import(stack, tiles)
        yield stack


def _import(stack: Stack, tiles: Tiles) -> Cost:
    tiles.write(path := stack.folder / "rows.parquet")
    cost = run_watched(stack, "import", path)
    path.unlink()
    return cost


def _kept_folder(tiles: Tiles, work: Path) -> Path:
    shared = "-shared" * tiles.shares_items
    return work / f"imported-{tiles.original.name}-x{tiles.copies}{shared}-{tiles.rows}"
