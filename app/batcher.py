"""Answering the requests that arrive together with one database read."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from app.services.deployment import Deployment
from app.services.recommend import Ask, Recommendations, answer, confirmed, users_in
from app.serving.replica import Replica

ASKS_AT_ONCE = 32

Waiting = tuple[Ask, asyncio.Future[Recommendations]]


class Batcher:
    """Never waits for a batch to fill: it takes whatever arrived while the last one ran."""

    def __init__(self, deployment: Deployment, replica: Replica) -> None:
        self._deployment = deployment
        self._replica = replica
        self._waiting: deque[Waiting] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "histories")

    async def recommend(self, ask: Ask) -> Recommendations:
        reply: asyncio.Future[Recommendations] = asyncio.get_running_loop().create_future()
        self._waiting.append((ask, reply))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await reply

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), ASKS_AT_ONCE))]
            try:
                await self._answer(batch)
            except Exception as error:
                for _, reply in batch:
                    if not reply.done():
                        reply.set_exception(error)

    async def _answer(self, batch: list[Waiting]) -> None:
        user_ids = users_in([ask for ask, _ in batch])
        served, histories = await asyncio.get_running_loop().run_in_executor(
            self._thread, confirmed, self._deployment, self._replica, user_ids
        )
        # On the event loop: in a thread, trading the GIL with it costs as much as the ranking.
        for ask, reply in batch:
            if not reply.cancelled():
                reply.set_result(answer(served, histories, [ask])[0])
                await asyncio.sleep(0)
