"""One and two threads sum in different orders, and so train different bits."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import threadpool_limits


def one_thread() -> None:
    """Pin torch and numpy to one. It is never restored: other Python threads may be computing."""
    if torch.get_num_threads() != 1:
        torch.set_num_threads(1)
    _pin_numpy()


@contextmanager
def computing(count: int) -> Iterator[Executor]:
    """Threads for tasks whose results do not depend on each other. An error drops those waiting."""
    threads = ThreadPoolExecutor(count, initializer=one_thread)
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)


@cache
def _pin_numpy() -> None:
    threadpool_limits(1, "blas")
