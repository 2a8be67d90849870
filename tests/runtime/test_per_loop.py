import asyncio
import gc
import weakref

from app.runtime.per_loop import PerLoop
from tests.support.lab import Lab


class Bound:
    """Refers to its loop, as a task or a contended lock does."""

    def __init__(self):
        self.loop = asyncio.get_running_loop()


async def value_of(per_loop):
    return per_loop.get()


def test_each_open_loop_keeps_a_value_of_its_own():
    per_loop = PerLoop(Bound)
    with asyncio.Runner() as one, asyncio.Runner() as other:
        first, second = one.run(value_of(per_loop)), other.run(value_of(per_loop))
        assert (first.loop, second.loop) == (one.get_loop(), other.get_loop())
        assert one.run(value_of(per_loop)) is first


def test_the_values_of_closed_loops_do_not_pile_up():
    per_loop = PerLoop(Bound)
    values = [weakref.ref(asyncio.run(value_of(per_loop))) for _ in range(5)]
    gc.collect()
    assert not any(value() for value in values[:-1])


def test_a_closed_deployment_is_freed_after_it_has_answered(tmp_path):
    with Lab(tmp_path) as lab:
        lab.add([("ana", "film")])
        lab.items_for("ana")
        lab.erase(user_ids=["ana"])
    database = weakref.ref(lab.database)
    del lab
    gc.collect()
    assert database() is None
