"""Random histories, on the real engine, store and encoder, checked against a dictionary."""

import asyncio
import itertools
import random
import time
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from semcached import records
from semcached.admin import Admin
from semcached.config import load_config
from semcached.daemon import open_engine
from semcached.encoder.embed import Encoder
from semcached.store import shards

TOPICS = ["reset my password", "return a parcel", "download an invoice"]
SCOPES = list(itertools.product("ab", "12", [None, "x"]))


class Stored(NamedTuple):
    answer: str
    expires: float
    source: str
    id: str


class History:
    def __init__(self, seed):
        self.chance, self.live, self.skew, self.seen = random.Random(seed), {}, 0, set()

    def place(self):
        profile, version, user = scope = self.chance.choice(SCOPES)
        topic = self.chance.choice(TOPICS)
        return (scope, topic), topic, {"profile": profile, "kb_version": version, "context": user and {"user": user}}

    async def store(self, engine, admin):
        key, topic, scope = self.place()
        ttl, source = self.chance.choice([100, 1000]), self.chance.choice("pq")
        padding = {"padding": "x" * self.chance.choice([0, 200_000])}  # so that eviction happens
        answer = f"Open the settings page to {topic}." + " " * self.chance.randrange(5000)
        fields = {"answer": answer, "ttl": ttl, "sources": [source], "extra": padding, "request_id": "own"}
        reply = await engine.store(records.StoreRequest(question=f"How do I {topic}?", **fields, **scope))
        if reply.stored:
            self.live[key] = Stored(answer, time.time() + ttl, source, reply.id)
            assert (await engine.lookup(records.LookupRequest(question=f"How do I {topic}?", **scope))).answer == answer
        if self.chance.random() < 0.7:
            await engine.settle()

    async def look_up(self, engine, admin):
        key, topic, scope = self.place()
        question = self.chance.choice(["How do I {}?", "Hello, how do I {}?"]).format(topic)
        asked = time.time()
        reply = await engine.lookup(records.LookupRequest(question=question, **scope))
        self.seen.add(reply.status)
        if reply.hit:
            assert (reply.answer, reply.id) == (self.live[key].answer, self.live[key].id)
            assert asked < self.live[key].expires

    async def flush(self, engine, admin):
        facts = {
            key: {"profile": key[0][0], "kb_version": key[0][1], "source": stored.source, "id": stored.id}
            for key, stored in self.live.items()
        }
        if facts:
            by = dict(self.chance.sample(sorted(self.chance.choice(list(facts.values())).items()), 2))
            await admin.flush(records.FlushRequest(**by))
            self.live = {key: self.live[key] for key in facts if not by.items() <= facts[key].items()}

    async def wait(self, engine, admin):
        self.skew += 70

    async def run(self, config):
        for _ in range(3):
            async with open_engine(config) as engine:
                admin = Admin(config, engine)
                for step in self.chance.choices([self.store, self.look_up, self.flush, self.wait], [8, 12, 1, 1], k=80):
                    await step(engine, admin)
                await engine.settle()
                assert (await admin.check(records.CheckRequest())).problems == []
                self.seen |= {cause for cause, count in (await admin.stats()).removed.items() if count}


@pytest.mark.parametrize("seed", range(5))
def test_no_answer_crosses_a_scope_outlives_its_ttl_or_survives_its_flush(seed, folder, encoder, monkeypatch):
    history, real_time = History(seed), time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + history.skew)
    monkeypatch.setattr(Encoder, "load", lambda *_: encoder)  # loading it for each restart would take seconds
    monkeypatch.setattr(shards, "MOST_OPEN", 2)
    config = replace(load_config(data_dir=folder), size_limit=1_500_000, audit_rate=0, log_requests=False)
    asyncio.run(history.run(config))
    assert history.seen >= {"exact", "semantic", "miss", "flushed", "evicted"}
