from concurrent.futures import ThreadPoolExecutor

import pytest

from app.api import right_of_way
from app.db.state import read_state


def read(database):
    with database.read() as db:
        return read_state(db).revision


def test_another_thread_waits_for_a_recommendation(sqlite_lab, monkeypatch):
    # Not `monkeypatch`, which the read undoes.
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(right_of_way, "LONGEST_WAIT_SECONDS", 600)
        reading = []

        def start_reading():
            reading.append(pool.submit(read, sqlite_lab.database))
            with pytest.raises(TimeoutError):
                reading[0].result(0.2)

        sqlite_lab.after_next_read(monkeypatch, start_reading)
        sqlite_lab.items_for("someone")
        assert reading[0].result(60) == 0


def test_no_thread_waits_for_ever(sqlite_lab):
    with right_of_way.RightOfWay(sqlite_lab.database):
        assert read(sqlite_lab.database) == 0
