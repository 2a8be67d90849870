import threading

import pytest

from app.runtime.periodic import Periodic
from tests.support.servers import wait_until


def test_what_comes_first_is_awaited_and_runs_on_the_thread_of_the_steps():
    first, steps = [], []
    periodic = Periodic("steps", lambda: steps.append(threading.current_thread()), 60)
    periodic.start_with(lambda: first.append(threading.current_thread()))
    assert len(first) == 1
    wait_until(lambda: steps)
    periodic.stop()
    assert first == steps != [threading.current_thread()]


def test_its_error_reaches_the_starter_and_no_step_runs():
    steps = []
    periodic = Periodic("steps", lambda: steps.append(1), 60)
    with pytest.raises(ZeroDivisionError):
        periodic.start_with(lambda: 1 / 0)
    periodic.stop()
    assert not steps
