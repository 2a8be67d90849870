import asyncio

from app.runtime.turns import Turns


def test_other_work_runs_between_turns_and_a_cancelled_one_holds_none_up():
    turns, done = Turns(), []

    async def compute(name):
        await turns.take()
        done.append(name)

    async def other_work():
        for _ in range(20):
            done.append("-")
            await asyncio.sleep(0)

    async def together():
        *computing, other = map(asyncio.create_task, [*map(compute, "abcde"), other_work()])
        await asyncio.sleep(0)
        computing[2].cancel()
        await other
        await asyncio.wait_for(compute("f"), 10)

    asyncio.run(together())
    assert [run for run in "".join(done).split("-") if run] == list("abdef")
