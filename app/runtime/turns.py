"""One piece of computing in each pass of an event loop, in the order of arrival."""

import asyncio
from collections import deque


class Turns:
    """Other requests need several passes each, and must not wait for a whole queue in every one."""

    def __init__(self) -> None:
        self._taken = False
        self._queue: deque[asyncio.Future[None]] = deque()

    async def take(self) -> None:
        """The turn lasts until the caller next waits. With no queue, it starts at once."""
        loop = asyncio.get_running_loop()
        if self._taken:
            self._queue.append(turn := loop.create_future())
            await turn
        else:
            self._taken = True
            loop.call_soon(self._pass_on)

    def _pass_on(self) -> None:
        if not self._queue:
            self._taken = False
            return
        turn = self._queue.popleft()
        if not turn.cancelled():
            turn.set_result(None)
        turn.get_loop().call_soon(self._pass_on)
