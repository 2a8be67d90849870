import asyncio

from app.runtime.batcher import Batcher


def test_other_work_runs_between_batches_and_a_cancelled_request_holds_none_up():
    done = []

    async def compute(names):
        done.extend(names)
        return [name.upper() for name in names]

    async def other_work():
        for _ in range(20):
            done.append("-")
            await asyncio.sleep(0)

    async def together():
        batcher = Batcher(compute, 2)
        replies = [batcher.submit(name) for name in "abcde"]
        replies.pop(2).cancel()
        await other_work()
        return await asyncio.wait_for(asyncio.gather(*replies, batcher.submit("f")), 10)

    assert asyncio.run(together()) == list("ABDEF")
    assert [run for run in "".join(done).split("-") if run] == ["ab", "cd", "e", "f"]
