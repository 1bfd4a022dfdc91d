"""Mixed traffic from 64 clients on a full cache. Fails on any error, or if memory, disk or hit rate drifts.

python -m benchmarks.soak DATA [--minutes 30] [--save FILE]
"""

import argparse
import asyncio
import itertools
import random
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.quality_data import answered
from benchmarks.speed import fresh_daemon
from benchmarks.timing import Figures, resident_mb
from semcached import AsyncClient, SemcachedError
from semcached.records import StoreRequest

CLIENTS = 64
PERIODS = 10
SIZE_LIMIT = 4 * 2**20
PROFILES = ("a", "b", "c")
GREATEST_DRIFT = 0.1


async def user(socket, rows, popularity, seed, counts):
    chance, client = random.Random(seed), AsyncClient(socket, timeout=10)
    while True:
        await asyncio.sleep(chance.expovariate(1))
        row, profile, roll = chance.choices(rows, cum_weights=popularity)[0], chance.choice(PROFILES), chance.random()
        try:
            reply = await client.lookup(row.question, profile=profile)
            counts.update(lookups=1, hits=reply.hit, errors=reply.code == "store_error")
            counts.update(errors=reply.hit and reply.extra != {"profile": profile})
            if reply.status == "miss":
                fields = {"ttl": chance.choice([60, 300]), "sources": [row.label], "extra": {"profile": profile}}
                await client.store(row.question, row.answer, profile=profile, request_id=reply.request_id, **fields)
            if roll < 0.02:
                await client.feedback(reply.request_id, satisfied=roll > 0.002)
            elif roll < 0.021:
                await client.flush(profile=profile, source=row.label)
            elif roll < 0.023:
                await client.stats()
        except SemcachedError as error:
            counts["errors"] += 1
            print(error)


async def soak(daemon, rows, minutes, figures):
    popularity, counts, periods = (
        list(itertools.accumulate(1 / rank for rank in range(1, len(rows) + 1))),
        Counter(),
        [],
    )
    users = [asyncio.create_task(user(daemon.socket, rows, popularity, seed, counts)) for seed in range(CLIENTS)]
    for number in range(1, PERIODS + 1):
        await asyncio.sleep(minutes * 60 / PERIODS)
        periods.append(
            {
                "lookups": counts["lookups"],
                "errors": counts["errors"],
                "hit rate": round(counts["hits"] / counts["lookups"], 3),
                "memory MB": round(resident_mb(daemon)),
                "disk MB": round(sum(file.stat().st_size for file in daemon.data_dir.glob("*/*[!p]")) / 1e6, 1),
                "open files": psutil.Process(daemon.process.pid).num_fds(),
            }
        )
        figures[f"minute {minutes * number / PERIODS:g}"] = periods[-1]
        counts.clear()
    assert not any(task.done() for task in users)
    return periods


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets that docs/quality.md describes")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--save", type=Path)
    options, figures = parser.parse_args(), Figures()
    rows = answered(options.data, "banking77", seed=7)
    with fresh_daemon() as daemon:
        client = daemon.start(f"size_limit = {SIZE_LIMIT}").client
        for profile in PROFILES:
            fields = {"profile": profile, "ttl": 300, "extra": {"profile": profile}}
            client.store_many([StoreRequest(question=row.question, answer=row.answer, **fields) for row in rows[:500]])
        client.settle()
        periods = asyncio.run(soak(daemon, rows, options.minutes, figures))
        figures["removed"] = client.stats().removed
        daemon.assert_consistent()
    figures.save(options.save)
    assert not sum(period["errors"] for period in periods)
    for name in ("hit rate", "memory MB", "disk MB"):  # the first periods fill the bounded caches
        middle, last = (sum(period[name] for period in part) for part in (periods[4:7], periods[7:]))
        assert abs(last / middle - 1) < GREATEST_DRIFT, f"{name} drifts"


if __name__ == "__main__":
    main()
