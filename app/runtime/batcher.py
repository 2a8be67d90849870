"""Doing the same work for all the requests that arrive together."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from app.runtime.per_loop import PerLoop

Given = TypeVar("Given")
Outcome = TypeVar("Outcome")


class Batcher(Generic[Given, Outcome]):
    """Never waits for a batch to fill: it takes whatever arrived while the last one ran.

    A pass of the event loop starts one batch at most. Other requests need several passes each, and
    must not wait for a whole queue in every one.
    """

    def __init__(
        self,
        work: Callable[[list[Given]], Awaitable[Sequence[Outcome]]],
        at_once: int,
        seconds: float = math.inf,
    ) -> None:
        """`work` gives one outcome for each of a batch. Its failure is the whole batch's.

        A batch also holds no more than would take `seconds` at the pace of the one before.
        """
        self._queue = PerLoop(lambda: _Queue(work, at_once, seconds))

    def submit(self, given: Given) -> asyncio.Future[Outcome]:
        return self._queue.get().submit(given)


class _Queue(Generic[Given, Outcome]):
    """Of one event loop: a reply that another loop set would wake nobody."""

    def __init__(
        self,
        work: Callable[[list[Given]], Awaitable[Sequence[Outcome]]],
        at_once: int,
        seconds: float,
    ) -> None:
        self._work = work
        self._at_once = self._most_at_once = at_once
        self._seconds = seconds
        self._waiting: deque[tuple[Given, asyncio.Future[Outcome]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(self, given: Given) -> asyncio.Future[Outcome]:
        reply: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((given, reply))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return reply

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._at_once))]
            started = time.perf_counter()
            try:
                outcomes = await self._work([given for given, _ in batch])
            except Exception as error:
                for _, reply in batch:
                    if not reply.cancelled():
                        reply.set_exception(error)
            else:
                for (_, reply), outcome in zip(batch, outcomes, strict=True):
                    if not reply.cancelled():
                        reply.set_result(outcome)
            self._follow_pace((time.perf_counter() - started) / len(batch))
            if self._waiting:
                await asyncio.sleep(0)

    def _follow_pace(self, seconds_each: float) -> None:
        is_slow = seconds_each * self._most_at_once > self._seconds
        self._at_once = max(int(self._seconds / seconds_each), 1) if is_slow else self._most_at_once
