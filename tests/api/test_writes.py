"""Writes that wait for the lock."""

import asyncio
from contextlib import ExitStack

from tests.support.async_client import async_client
from tests.support.data import events

# More than either pool has threads.
EACH = 45


def test_reads_and_key_checks_are_answered_while_writes_wait_for_the_lock(lab):
    key = lab.post("/v1/keys", name="not yet used", scopes=["read"])["key"]
    erasure = lab.post("/v1/erasures", user_ids=["early"])["id"]

    async def scene(client, lock):
        writes = [
            asyncio.create_task(request)
            for number in range(EACH)
            for request in (
                client.post("/v1/interactions", json=events([(f"user-{number}", "film")])),
                client.post("/v1/erasures", json={"user_ids": [f"a{number}", f"b{number}"]}),
                client.get("/v1/export", params={"user_id": "early"}),
            )
        ]
        try:
            async with asyncio.timeout(60):
                # The writes go first, as far as they can.
                for _ in range(10):
                    await client.get("/healthz")
                    await asyncio.sleep(0)
                for path in ("/v1/status", "/metrics", f"/v1/erasures/{erasure}"):
                    answer = await client.get(path, headers={"Authorization": f"Bearer {key}"})
                    assert answer.status_code == 200
            assert not any(write.done() for write in writes)
        finally:
            lock.close()
        assert all(answer.is_success for answer in await asyncio.gather(*writes))

    with ExitStack() as lock:
        lock.enter_context(lab.database.write())
        asyncio.run(scene(async_client(lab), lock))
