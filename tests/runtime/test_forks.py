import multiprocessing
import os
import signal
import time
from functools import partial

import pytest

from app.errors import InvalidInputError, UnavailableError
from app.runtime.forks import results_of


def test_results_come_in_order_from_other_processes_and_tasks_are_taken_as_needed():
    taken = []

    def tasks():
        for number in range(6):
            taken.append(number)
            yield lambda number=number: (number, os.getpid())

    results = [(*result, len(taken)) for result in results_of(tasks(), processes=2)]
    assert [number for number, _, _ in results] == list(range(6))
    assert len({pid for _, pid, _ in results}) == 6
    assert max(ahead - number for number, _, ahead in results) == 3


def refuse():
    raise InvalidInputError("No.")


@pytest.mark.parametrize(
    ("task", "error"),
    [(refuse, InvalidInputError), (partial(signal.raise_signal, signal.SIGKILL), UnavailableError)],
)
def test_a_task_that_fails_or_is_killed_is_an_error_and_ends_the_others(task, error):
    others = set(multiprocessing.active_children())
    with pytest.raises(error):
        list(results_of([os.getpid, task, partial(time.sleep, 300)], processes=2))
    assert set(multiprocessing.active_children()) <= others
