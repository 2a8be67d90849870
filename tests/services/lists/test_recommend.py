import asyncio

import httpx

from app.db.histories import HistoryReader
from app.errors import UnavailableError
from app.services.lists.recommend import ListRequest

REQUESTS = [ListRequest(f"user-{number}", n=1 + number % 7) for number in range(50)]


def test_concurrent_requests_get_the_answers_that_they_would_get_alone(trained):
    asks = [*REQUESTS, REQUESTS[0], ListRequest("a stranger"), ListRequest(history=["item-1"])]
    alone = [trained.ask_together([ask])[0] for ask in asks]
    assert trained.ask_together(asks) == alone
    assert [answer["source"] for answer in alone[-3:]] == ["personal", "popular", "personal"]


def test_other_routes_are_answered_while_recommendations_queue(trained):
    async def race():
        transport = httpx.ASGITransport(trained.site)
        async with httpx.AsyncClient(transport=transport, base_url="http://lab") as client:
            queue = [
                asyncio.create_task(trained.site.state.context.recommender.recommend(a))
                for a in REQUESTS
            ]
            await asyncio.wait(queue, return_when=asyncio.FIRST_COMPLETED)
            assert (await client.get("/healthz")).is_success
            assert sum(task.done() for task in queue) < 20
            await asyncio.gather(*queue)

    asyncio.run(race())


def test_a_failure_reaches_every_waiting_request_and_no_later_one(lab, monkeypatch):
    async def fail(*_):
        raise UnavailableError("down")

    with monkeypatch.context() as patch:
        patch.setattr(HistoryReader, "read", fail)
        failed = lab.ask_together(REQUESTS, return_exceptions=True)
    assert {type(answer) for answer in failed} == {UnavailableError}
    assert {answer["release"] for answer in lab.ask_together(REQUESTS)} == {None}
