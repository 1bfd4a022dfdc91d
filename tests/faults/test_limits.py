import asyncio
import sys
import threading

from msgspec.structs import replace

from semcached.config import load_config
from semcached.daemon import open_engine
from semcached.records import LookupRequest, StoreRequest
from semcached.runtime.matcher import MOST_WAITING
from tests.support import wait_for

# The real daemon, under a system clock that is ahead by the seconds in the file `skew`.
SKEWED = """import os, pathlib, time
real, skew = time.time, pathlib.Path(os.environ["SEMCACHED_CONFIG"]).with_name("skew")
time.time = lambda: real() + float(skew.read_text() or 0)
from semcached.cli import main; main()"""


def question(number):
    return f"What does error {number} mean?"


def store_range(client, numbers, answer="A jam.", **fields):
    return client.store_many([StoreRequest(question=question(n), answer=answer, **fields) for n in numbers])


def test_a_jump_of_the_clock_never_stretches_a_ttl(daemon):
    skew, command = daemon.folder / "skew", [sys.executable, "-c", SKEWED]
    skew.write_text("0")
    client = daemon.start("semantic = false", command=command).client
    store_range(client, [1], ttl=1)
    store_range(client, [2], ttl=5000)
    skew.write_text("-1e6")
    wait_for(lambda: not client.lookup(question(1)).hit, seconds=30)
    daemon.stop()
    daemon.start(command=command)
    assert 0 < client.lookup(question(2)).expires_in < 5000
    skew.write_text("1e6")
    assert not client.lookup(question(2)).hit
    skew.write_text("0")
    assert not client.lookup(question(2)).hit
    store_range(client, [3], ttl=5000)
    assert 4000 < client.lookup(question(3)).expires_in < 5000
    daemon.assert_consistent()


def test_a_lower_size_limit_evicts_the_least_used_and_reviewed_entries_last(daemon):
    client, answer = daemon.start("semantic = false").client, "A jam. " * 1000
    store_range(client, range(10), answer, reviewed=True)
    store_range(client, range(10, 600), answer)
    assert client.lookup(question(10)).hit
    daemon.stop()
    daemon.start("semantic = false\nsize_limit = 1500000")
    wait_for(lambda: client.stats().bytes_used <= 1_500_000)
    assert all(client.lookup(question(number)).hit for number in [*range(11), 599])
    assert not client.lookup(question(11)).hit
    for number in range(600, 900):
        store_range(client, [number], answer)
        assert client.lookup(question(10)).hit
    assert 100 < client.stats().entries < 220
    daemon.assert_consistent()


def test_entries_stored_together_expire_apart_and_never_late(daemon):
    client = daemon.start("semantic = false").client
    for start in range(0, 10_000, 1000):
        store_range(client, range(start, start + 1000))
    lives = [entry.expires - entry.created for entry in client.entries()]
    assert len(lives) == 10_000
    assert 0.9 * 86400 <= min(lives) <= max(lives) <= 86400
    per_minute = [int(life // 60) for life in lives]
    assert max(map(per_minute.count, set(per_minute))) < 150


def test_ten_thousand_entries_expiring_at_once_are_all_swept(daemon):
    client = daemon.start("semantic = false").client
    for start in range(0, 10_000, 1000):
        store_range(client, range(start, start + 1000), ttl=2)
    store_range(client, [-1])
    wait_for(lambda: client.lookup(question(-1)).hit and client.stats().entries == 1)
    daemon.assert_consistent()


def test_a_hung_encoder_turns_semantic_lookups_into_misses_while_exact_hits_go_on(folder, encoder, monkeypatch):
    released = threading.Event()

    async def scenario():
        async with open_engine(replace(load_config(data_dir=folder), lookup_deadline=0.3)) as engine:
            await engine.store(StoreRequest(question=question(0), answer="A jam."))
            await engine.settle()
            monkeypatch.setattr(engine.background.matcher.vectors, "of", lambda texts: released.wait())
            numbers = [*range(1, 101), 0]
            replies = await asyncio.gather(*(engine.lookup(LookupRequest(question=question(n))) for n in numbers))
            released.set()
            return [reply.code for reply in replies]

    assert asyncio.run(scenario()) == ["deadline"] * MOST_WAITING + ["overloaded"] * (100 - MOST_WAITING) + ["exact"]


def test_a_scope_with_no_entries_misses_without_the_encoder(folder, encoder, monkeypatch):
    async def scenario():
        async with open_engine(load_config(data_dir=folder)) as engine:
            await engine.store(StoreRequest(question=question(0), answer="A jam."))
            await engine.settle()
            monkeypatch.setattr(engine.background.matcher, "vectors", None)
            asked = (LookupRequest(question=question(1), context=context) for context in ({"user": 1}, None))
            return [(await engine.lookup(request)).code for request in asked]

    assert asyncio.run(scenario()) == ["no_neighbours", "internal_error"]
