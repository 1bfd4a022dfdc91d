"""Times GPTCache in process, with SQLite and FAISS. `benchmarks.speed` runs this in GPTCache's own environment."""

import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
from gptcache.adapter.api import get, init_similar_cache, put
from gptcache.embedding import SBERT
from gptcache.manager import manager_factory


def median_ms(action, rows):
    times = []
    for row in rows:
        started = time.perf_counter()
        action(*row)
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def main():
    job = json.load(sys.stdin)
    timed, filler, new = job["stored"][:300], job["stored"][300:], job["new"][:500]
    encoder = SBERT(job["model"])
    with tempfile.TemporaryDirectory() as folder:
        manager = manager_factory(
            "sqlite,faiss", folder, vector_params={"dimension": encoder.dimension}, eviction_params={"max_size": 10**5}
        )
        init_similar_cache(embedding=encoder, data_manager=manager)
        # Its index is flat, so a search costs the same whatever the untimed entries' vectors are.
        vectors = list(np.random.default_rng(0).normal(size=(len(filler), encoder.dimension)).astype("float32"))
        manager.import_data(*map(list, zip(*filler, strict=True)), vectors, [None] * len(filler))
        figures = {
            "store": median_ms(put, timed),
            "repeat": median_ms(get, [row[:1] for row in timed]),
            "new": median_ms(get, [[question] for question in new]),
        }
        assert get(timed[0][0]) is not None
        figures["memory"] = psutil.Process().memory_info().rss / 1e6
        started = time.perf_counter()
        with ThreadPoolExecutor(32) as pool:
            lookups = [pool.submit(get, question) for question in new[:200]]
        answered = sum(not lookup.exception() for lookup in lookups)  # some can find its database locked
        threaded = answered / (time.perf_counter() - started)
        figures["throughput"] = max(threaded, 1000 / figures["new"])  # its better way
    print(json.dumps(figures), flush=True)
    os._exit(0)  # its exit handler would save into the folder just removed


if __name__ == "__main__":
    main()
