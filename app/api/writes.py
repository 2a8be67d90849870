"""Writes queue on the event loop, so that waiting for the write lock uses up no reader's thread.

FastAPI runs every plain `def` route on one pool of 40 threads, which is where all reads go. An
`async` route writes through `asyncio.to_thread`, whose pool is another.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator
from contextlib import nullcontext

from fastapi import Depends, Request

from app.runtime.per_loop import PerLoop

# Enough to prepare the next batches while one holds the lock.
THREADS_FOR_WRITES = 8

_threads = PerLoop(lambda: asyncio.Semaphore(THREADS_FOR_WRITES))


async def _queue() -> AsyncIterator[None]:
    async with _threads.get():
        yield


async def _queue_by_method(request: Request) -> AsyncIterator[None]:
    in_pool = not inspect.iscoroutinefunction(request.scope["route"].endpoint)
    async with _threads.get() if in_pool and request.method != "GET" else nullcontext():
        yield


# A turn ends with the route's function, so a caller who reads slowly does not keep it.
QUEUE_WRITES = Depends(_queue_by_method, scope="function")
# For a GET that writes, if only to the audit log.
QUEUE_AS_WRITE = Depends(_queue, scope="function")
