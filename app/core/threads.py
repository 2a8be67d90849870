"""One and two threads sum in different orders, and so train different bits."""

from functools import cache

import torch
from threadpoolctl import threadpool_limits


def one_thread() -> None:
    """Pin torch and numpy to one. It is never restored: other Python threads may be computing."""
    if torch.get_num_threads() != 1:
        torch.set_num_threads(1)
    _pin_numpy()


@cache
def _pin_numpy() -> None:
    threadpool_limits(1, "blas")
