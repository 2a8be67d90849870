import asyncio

from app.api import batcher
from app.errors import UnavailableError
from app.services.recommend import Ask, recommend
from tests.support.data import synthetic_pairs

ASKS = [Ask(f"user-{number}", n=1 + number % 7) for number in range(50)]


def ask_together(lab):
    async def together():
        asked = [lab.site.state.runtime.batcher.recommend(ask) for ask in ASKS]
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(together())


def test_concurrent_requests_get_the_answers_that_they_would_get_alone(sqlite_lab):
    sqlite_lab.add(synthetic_pairs())
    sqlite_lab.train(shards=3)
    alone = [recommend(sqlite_lab.deployment, sqlite_lab.replica, [ask])[0] for ask in ASKS]
    assert ask_together(sqlite_lab) == alone


def test_a_failure_reaches_every_waiting_request_and_no_later_one(sqlite_lab, monkeypatch):
    def fail(*_):
        raise UnavailableError("down")

    with monkeypatch.context() as patch:
        patch.setattr(batcher, "confirmed", fail)
        assert {type(answer) for answer in ask_together(sqlite_lab)} == {UnavailableError}
    assert {answer["release"] for answer in ask_together(sqlite_lab)} == {None}
