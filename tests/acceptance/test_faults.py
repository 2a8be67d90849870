"""A short version of `benchmarks.faults`."""

from tests.support.faults.injectors import UNSTAGED
from tests.support.faults.run import account_for_failures, broken_promises, fault_run
from tests.support.traffic import NO_ANSWER, Answer


def test_no_erasure_and_no_event_is_lost_to_any_kind_of_fault(tmp_path):
    report = fault_run(tmp_path, erasures=45, faults=len(UNSTAGED) + 4, seed=0, lease=2)
    assert len(report["faults"]) == len(UNSTAGED) + 2
    assert broken_promises(report, erasures=45) == [], report


def test_every_answer_that_was_not_200_is_accounted_for():
    answers = [
        Answer(11, 11.1, 200, 1),
        Answer(9, 10.5, NO_ANSWER, None, "ReadError"),
        *(Answer(at, at, 503, None, f"Missing: {at}.safetensors") for at in (13, 15)),
    ]
    assert [tuple(row.values()) for row in account_for_failures(answers, [("kill", 10, 12)])] == [
        ("kill", "no answer", "ReadError", 1),
        ("outside faults, after kill", "503", "Missing: …", 2, 3),
    ]
