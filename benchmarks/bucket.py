"""An erasure with the model files in a bucket, against the same with them in a folder."""

import argparse
import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import urlsplit

import httpx

from app.core.recipe import Recipe
from benchmarks.scale import deployments
from benchmarks.scale.run import FAMILIES
from benchmarks.scale.tiles import Original, Tiles
from benchmarks.speed import report
from benchmarks.speed.service import Service
from tests.support.seaweed import Seaweed
from tests.support.servers import RedisServer, wait_until
from tests.support.stack import Stack

# As many as the stages' medians are taken from.
ERASURES = 30
DELAYS = (0, 0.02)


@dataclass
class Relay:
    """Stands between the service and the bucket, and holds up each request."""

    port: int
    delay: float = 0

    @contextmanager
    def listening(self) -> Iterator[str]:
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._connect, "127.0.0.1"))
        Thread(target=loop.run_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(server.close)

    async def _connect(self, asks: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
        answers, on = await asyncio.open_connection("127.0.0.1", self.port)
        last_to = back

        async def carry(source: asyncio.StreamReader, to: asyncio.StreamWriter) -> None:
            nonlocal last_to
            with suppress(ConnectionError):
                while part := await source.read(2**20):
                    if to is on and last_to is back:
                        await asyncio.sleep(self.delay)
                    last_to = to
                    to.write(part)
                    await to.drain()
            to.close()

        await asyncio.gather(carry(asks, on), carry(answers, back))


def start_seconds(stack: Stack) -> float:
    """Of a second replica, which is stopped again."""
    started, server = time.perf_counter(), stack.serve(wait=False)

    def is_ready() -> bool:
        assert server.process.poll() is None, stack.log_text()[-4000:]
        time.sleep(0.2)
        with suppress(httpx.TransportError):
            return server.client.get("/readyz").is_success
        return False

    wait_until(is_ready, 3600)
    seconds = time.perf_counter() - started
    server.process.terminate()
    server.process.wait()
    stack.processes.remove(server.process)
    return seconds


def measure(title: str, services: dict[str, Service], stacks: dict[str, Stack]) -> None:
    turns = [[service.erase_one() for service in services.values()] for _ in range(ERASURES)]
    stages = [(name, service.stage_seconds(cause="erasure")) for name, service in services.items()]
    rows = {
        "One erasure, s": [median(side) for side in zip(*turns, strict=True)],
        "A replica's start, s": [start_seconds(stack) for stack in stacks.values()],
        "Peak memory of the replica, GB": [each.peak_gigabytes()[0] for each in services.values()],
        "Peak memory of the worker, GB": [each.peak_gigabytes()[1] for each in services.values()],
    }
    report.heading(title, *services, "ratio")
    for what, (folder, bucket) in rows.items():
        report.row(what, f"{folder:.2f}", f"{bucket:.2f}", f"{bucket / folder:.2f}×")
    report.stages(*stages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the set")
    parser.add_argument("--set", choices=FAMILIES, default="gowalla")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--scratch", action="store_true", help="set UNLEARND_SCRATCH_FOLDER")
    report.add_work_folder(parser)
    options = parser.parse_args()
    tiles = Tiles(Original.read(options.data / options.set, 1), options.copies)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with ExitStack() as running:
        enter, new_folder = running.enter_context, partial(TemporaryDirectory, dir=options.work)
        seaweed = enter(Seaweed(Path(enter(new_folder())), volume_megabytes=1024))
        relay = Relay(urlsplit(seaweed.environment["AWS_ENDPOINT_URL"]).port)
        endpoint = enter(relay.listening())
        stacks = {}
        for name in ("folder", "bucket"):
            # With Redis, a second replica brings no worker.
            broker = enter(RedisServer()).url
            stacks[name] = enter(deployments.embedded(tiles, options.work))
            stacks[name].environment["UNLEARND_BROKER_URL"] = broker
        stacks["bucket"].environment |= seaweed.environment | {
            "AWS_ENDPOINT_URL_S3": endpoint,
            "UNLEARND_ARTIFACT_URL": f"s3://{seaweed.new_bucket()}",
            # The imported database knows its ledger there.
            "UNLEARND_LEDGER_URL": str(stacks["bucket"].home),
            "UNLEARND_SCRATCH_FOLDER": enter(new_folder()) if options.scratch else "",
        }
        services = {name: Service(stack, tiles, Recipe.model) for name, stack in stacks.items()}
        for service in services.values():
            service.train()
        for relay.delay in DELAYS:
            measure(f"{tiles.name}, {relay.delay * 1000:.0f} ms a request", services, stacks)


if __name__ == "__main__":
    main()
