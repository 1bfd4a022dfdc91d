import asyncio
import random
import threading

import pytest

from semcached.client import AsyncClient
from semcached.runtime.workers import SIZE_TOLERANCE, Workers


@pytest.mark.parametrize("seed", range(5))
def test_each_job_gets_its_own_outcome_and_shares_a_batch_only_with_its_like(seed):
    sizes, batches, queued = random.Random(seed).choices(range(12), k=200), [], threading.Event()

    def work(jobs):
        queued.wait()
        batches.append(jobs)
        return [ValueError(job) if job % 7 == 0 else -job for job in jobs]

    async def scenario():
        workers = Workers(work, threads=2, batch=4)
        outcomes = asyncio.gather(*(workers.run(*job, 60) for job in enumerate(sizes)), return_exceptions=True)
        asyncio.get_running_loop().call_soon(queued.set)
        return await outcomes, workers.unfinished

    outcomes, unfinished = asyncio.run(scenario())
    assert list(map(repr, outcomes)) == [repr(ValueError(job) if job % 7 == 0 else -job) for job in range(200)]
    assert sorted(job for batch in batches for job in batch) == list(range(200))
    assert max(map(len, batches)) == 4
    assert all(abs(sizes[job] - sizes[batch[0]]) <= SIZE_TOLERANCE for batch in batches for job in batch)
    assert not unfinished


def test_a_job_that_timed_out_while_waiting_is_never_begun():
    begun, released = [], threading.Event()

    def work(jobs):
        begun.extend(jobs)
        released.wait()
        return jobs

    async def scenario():
        workers = Workers(work, threads=1, batch=1)
        first = asyncio.create_task(workers.run("first", 1, 60))
        await asyncio.sleep(0)
        with pytest.raises(TimeoutError):
            await workers.run("late", 1, 0.01)
        released.set()
        return await first, await workers.run("next", 1, 60)

    assert asyncio.run(scenario()) == ("first", "next")
    assert begun == ["first", "next"]


def test_lookups_that_arrive_together_each_get_the_answer_of_their_own_context(shared, profile):
    things = ["password", "router", "printer", "alarm", "watch", "tablet"]
    asked = [(thing, {"user": user}) for thing in things for user in range(5)]
    for thing, context in asked:
        shared.client.store(f"How do I reset my {thing}?", f"{thing} {context}.", profile=profile, context=context)
    shared.client.settle()

    async def scenario():
        async with AsyncClient(shared.socket, timeout=60) as client:
            return await asyncio.gather(
                *(client.lookup(f"Hi, how do I reset my {t}?", profile=profile, context=c) for t, c in asked)
            )

    replies = asyncio.run(scenario())
    assert [(reply.status, reply.answer) for reply in replies] == [("semantic", f"{t} {c}.") for t, c in asked]
