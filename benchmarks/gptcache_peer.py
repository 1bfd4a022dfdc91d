"""GPTCache in process, with SQLite and FAISS. `benchmarks.peer` runs this in GPTCache's own environment.

Each line of input names a method of `Timed` and its arguments, and is answered by one line.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from gptcache.adapter.api import get, init_similar_cache, put
from gptcache.embedding import SBERT
from gptcache.manager import manager_factory


def milliseconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - started) * 1000


class Timed:
    def fill(self, model, folder, real, filler):
        encoder = SBERT(model)
        manager = manager_factory(
            "sqlite,faiss", folder, vector_params={"dimension": encoder.dimension}, eviction_params={"max_size": 10**5}
        )
        init_similar_cache(embedding=encoder, data_manager=manager)
        # Its index is flat, so a search costs the same whatever the filler's vectors are.
        vectors = list(np.random.default_rng(0).normal(size=(len(filler), encoder.dimension)).astype("float32"))
        manager.import_data(*map(list, zip(*filler, strict=True)), vectors, [None] * len(filler))
        times = self.put(real)
        assert get(real[0][0]) is not None
        return times

    def put(self, entries):
        return [milliseconds(put, *entry) for entry in entries]

    def get(self, questions):
        return [milliseconds(get, question) for question in questions]

    def answered_a_second(self, questions, threads):
        started = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            lookups = [pool.submit(get, question) for question in questions]
        answered = sum(not lookup.exception() for lookup in lookups)  # some can find its database locked
        return answered / (time.perf_counter() - started)


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(Timed(), method)(*arguments)), file=replies, flush=True)
    os._exit(0)  # its exit handler would save an index that nobody wants
