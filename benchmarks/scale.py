"""Large shards, many shards and many contexts. docs/performance.md gives the method.

python -m benchmarks.scale DATA WORK [--only PART]... [--save FILE]
"""

import argparse
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.quality_data import answered
from benchmarks.speed import fresh_daemon, lookups, turns
from benchmarks.timing import Figures, Line, median, message, resident_mb
from semcached.config import Config, load_config
from semcached.encoder.embed import Encoder
from semcached.policy.verify import NEIGHBOURS, Verifier
from semcached.records import DEFAULT, LONGEST_TTL, StoreRequest
from semcached.store.entry import Entry, digest, scope_of
from semcached.store.index import ShardIndex
from semcached.store.opened import Store
from tests.support import Daemon, wait_for

REAL = 5000
CHUNK = 5000
SIZE_LIMIT = 2**35
SCOPE = scope_of(DEFAULT, DEFAULT, b"")
PARTS = ("10000", "100000", "1000000", "shards", "contexts")
# The real daemon, but saving an index as soon as it changes rather than minutes later.
ALWAYS_SAVING = "from semcached.store import shards; shards.SAVE_DELAY = -1e6; from semcached.cli import main; main()"


def key_of(number):
    return digest(str(number).encode())


class LargeShard:
    """A store of real questions and answers, repeated, whose vectors are noisy mixtures of real ones."""

    def __init__(self, folder, size, rows, encoder):
        self.folder, self.size, self.rows, self.encoder = folder, size, rows[:REAL], encoder
        self.name = f"{size:,} entries"
        self.index_file = folder / "data/indexes" / f"{SCOPE.shard:016x}.usearch"
        self.ids = np.array([SCOPE.entry_id(key_of(number)) for number in range(size)], np.uint64)
        if not (real := folder.parent / "real.npy").exists():
            np.save(real, encoder.embed([row.question for row in self.rows]))
        self.real = np.load(real)

    def vectors(self, start):
        chance, count = np.random.default_rng(start), min(CHUNK, self.size - start)
        mixed = self.real[:count] + 0.4 * chance.permutation(self.real)[:count]
        mixed += chance.normal(0, 0.015, mixed.shape)
        return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)

    def build(self):
        """Kept in WORK between runs: a million entries take a quarter of an hour."""
        store = Store(Config(data_dir=self.folder / "data", size_limit=SIZE_LIMIT))
        self.token = store.meanings.adopt(self.encoder.name, self.encoder.probe, Verifier.notes_version)
        if not self.index_file.exists():
            index, times = ShardIndex(self.index_file, self.real.shape[1], self.token), {"created": time.time()}
            scope = {"profile": DEFAULT, "kb_version": DEFAULT, "context": b"", "expires": time.time() + LONGEST_TTL}
            for start in range(0, self.size, CHUNK):
                vectors = dict(zip(self.ids[start : start + CHUNK].tolist(), self.vectors(start), strict=True))
                numbered = zip(range(start, start + len(vectors)), self.rows, strict=False)
                store.entries.put(
                    [Entry(key=key_of(n), question=r.question, answer=r.answer, **scope, **times) for n, r in numbered]
                )
                store.meanings.set_vectors(vectors)
                index.add([(entry_id, SCOPE.id, vector) for entry_id, vector in vectors.items()], threads=2)
            if child := index.begin_save():
                psutil.Process(child).wait()
        return store

    def annotate(self, store, notes):
        for start in range(0, self.size, 10 * REAL):
            rows = [
                (notes[number % REAL], int(self.ids[number]))
                for number in np.argsort(self.ids)[start : start + 10 * REAL]
            ]
            store.database.for_each("UPDATE meanings SET notes = ? WHERE id = ?", rows)
        store.database.for_each("UPDATE catalog SET stage = 0 WHERE stage > 0", [()])

    def recall(self, questions):
        asked, index = self.encoder.embed(questions), ShardIndex(self.index_file, self.real.shape[1], self.token)
        scores = np.concatenate([self.vectors(start) @ asked.T for start in range(0, self.size, CHUNK)])
        nearest = self.ids[scores.argmax(axis=0)].tolist()
        return float(
            np.mean(
                [
                    true in index.search(SCOPE.id, vector, NEIGHBOURS)
                    for true, vector in zip(nearest, asked, strict=True)
                ]
            )
        )

    def measure(self, figures, new):
        name = self.name
        figures[f"{name}: true nearest neighbour found"] = self.recall([row.question for row in new[:500]])
        with Daemon(self.folder) as daemon:
            started = time.perf_counter()
            daemon.start(f"size_limit = {SIZE_LIMIT}", settle=False, command=[sys.executable, "-c", ALWAYS_SAVING])
            figures[f"{name}: restart until exact hits, s"] = time.perf_counter() - started
            wait_for(lambda: daemon.client.health().status == "ok")
            figures[f"{name}: restart until semantic hits, s"] = time.perf_counter() - started
            line = Line(daemon.socket)
            line.times(lookups(row.question for row in new[:500]))  # so that memory is read after traffic
            figures[f"{name}: memory, MB"] = resident_mb(daemon)
            saved, worst = self.index_file.stat().st_mtime, 0.0
            for row in new[500:530]:  # they expire within the loop, so that upkeep has work too
                daemon.client.store(row.question, row.answer, ttl=2, reviewed=True)
                exact, until = message("/v1/lookup", question=row.question), time.monotonic() + 0.5
                while time.monotonic() < until:
                    worst = max(worst, line.send(exact)[0])
                    time.sleep(0.001)
            assert self.index_file.stat().st_mtime > saved
            figures[f"{name}: longest pause during stores, expiry and saves, ms"] = worst
            wait_for(lambda: daemon.client.stats().entries == self.size)
            daemon.client.settle()
            daemon.stop()


def new_questions(figures, shards, new):
    with ExitStack() as running:
        daemons = [running.enter_context(Daemon(shard.folder)).start() for shard in shards]
        times = [[] for _ in shards]
        for requests in turns(lookups(row.question for row in new[-1000:])):
            for daemon, taken in zip(daemons, times, strict=True):
                taken += Line(daemon.socket).times(requests)
        for shard, daemon, taken in zip(shards, daemons, times, strict=True):
            figures[f"{shard.name}: new question, ms"] = median(taken)
            daemon.stop()


def many(figures, part):
    """The same question in each of 10,000 scopes, each with an answer of its own."""

    def scope(number):
        return {"profile": f"p{number}"} if part == "shards" else {"context": {"user": number}}

    with fresh_daemon() as daemon:
        client, question, similar = (
            daemon.start().client,
            "How do I reset my password?",
            "Hi, how do I reset my password?",
        )
        for start in range(0, 10_000, 1000):
            stores = [
                StoreRequest(question=question, answer="Use the link.", reviewed=True, tokens=n + 1, **scope(n))
                for n in range(start, start + 1000)
            ]
            client.store_many(stores)
        client.settle()
        line = Line(daemon.socket)
        replies = [line.send(message("/v1/lookup", question=similar, **scope(number))) for number in range(10_000)]
        figures[f"10,000 {part}: hits lost"] = sum(reply.get("tokens") != n + 1 for n, (_, reply) in enumerate(replies))
        figures[f"10,000 {part}: search and verify, ms"] = median(taken for taken, _ in replies)
        figures[f"10,000 {part}: memory, MB"] = resident_mb(daemon)
        figures[f"10,000 {part}: open files"] = psutil.Process(daemon.process.pid).num_fds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets that docs/quality.md describes")
    parser.add_argument("work", type=Path, help="where the large stores are kept; needs 6 GB and a short path")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--build-only", action="store_true")
    parser.add_argument("--save", type=Path)
    options, figures, config = parser.parse_args(), Figures(), load_config()
    options.work.mkdir(parents=True, exist_ok=True)
    rows, encoder = answered(options.data, "banking77", seed=7), Encoder.load(config.model, config.model_dir)
    verifier = Verifier(encoder.embed, encoder.name)
    notes = [verifier.study(row.question, row.answer) for row in rows[: 0 if options.build_only else REAL]]
    measured = []
    for part in options.only or PARTS:
        if part.isdigit():
            shard = LargeShard(options.work / part, int(part), rows, encoder)
            store = shard.build()
            if notes:
                shard.annotate(store, notes)
            store.close()
            if notes:
                shard.measure(figures, rows[REAL:])
                measured.append(shard)
        elif not options.build_only:
            many(figures, part)
    new_questions(figures, measured, rows[REAL:])
    figures.save(options.save)


if __name__ == "__main__":
    main()
