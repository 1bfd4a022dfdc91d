"""semcached beside GPTCache and two floors, in one run. docs/performance.md gives the method.

python -m benchmarks.speed DATA [--only PART]... [--save FILE]
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import uvloop
from aiohttp import web

from benchmarks import sizes
from benchmarks.quality_data import answered, records
from benchmarks.timing import Figures, Line, crowd, median, message, milliseconds, resident_mb
from semcached.config import load_config
from semcached.encoder.embed import Encoder
from semcached.encoder.models import built_in
from tests.support import Daemon, wait_for

STORED = 10_000
PEER_PACKAGES = ["gptcache==0.1.44", "faiss-cpu", "sqlalchemy", "sentence-transformers", "psutil"]
PARTS = ("peer", "main", "english", "sizes")


def run_peer(environment, stored, new):
    python = environment / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    job = {"model": built_in("multilingual").repository, "stored": [(r.question, r.answer) for r in stored], "new": new}
    script = Path(__file__).with_name("gptcache_peer.py")
    # GPTCache installs whatever it lacks, with the first pip on the path.
    variables = os.environ | {"PATH": f"{python.parent.absolute()}:{os.environ['PATH']}"}
    output = subprocess.check_output([python, script], input=json.dumps(job), text=True, env=variables)
    return json.loads(output.splitlines()[-1])


def bare_handler(path):
    async def echo(request):
        return web.Response(body=await request.read(), content_type="application/json")

    app = web.Application()
    app.router.add_post("/v1/lookup", echo)
    web.run_app(app, path=str(path), print=None, access_log=None, loop=uvloop.new_event_loop())


def spin():
    while True:
        pass


def saturate(path, questions):
    asyncio.run(crowd(path, lookups(questions), 32))


@contextmanager
def beside(target, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments, daemon=True)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def lookups(questions):
    return [message("/v1/lookup", question=question) for question in questions]


def warm(daemon, rows):
    file = daemon.folder / "faqs.jsonl"
    file.write_text("".join(json.dumps({"question": row.question, "answer": row.answer}) + "\n" for row in rows))
    return milliseconds(daemon.cli, "warm", file) / 1000


class Comparison:
    def __init__(self, figures, data, daemon, stored, new):
        self.figures, self.data, self.daemon, self.stored, self.new = figures, data, daemon, stored, iter(new)
        self.repeats = lookups(row.question for row in stored[:3000])

    def unseen(self, count):
        return list(itertools.islice(self.new, count))

    def run(self):
        self.daemon.start()
        self.figures["warm, s"] = warm(self.daemon, self.stored)
        with self.figures.seconds("then studying the answers, in the background"):
            self.daemon.client.settle()
        for part in (self.exact, self.semantic, self.many_clients, self.busy_cores, self.commands, self.memory):
            part(Line(self.daemon.socket))
            self.daemon.client.settle()

    def exact(self, line):
        path = self.daemon.folder / "bare.sock"
        with beside(bare_handler, path):
            wait_for(path.exists)
            bare, times = Line(path), ([], [])
            for start in range(0, len(self.repeats), 200):  # in turns, so that both meet the same noise
                for taken, target in zip(times, (bare, line), strict=True):
                    taken += [target.send(request)[0] for request in self.repeats[start : start + 200]]
        self.figures["bare handler, ms"], self.figures["exact hit, ms"] = map(median, times)
        questions = [row.question for row in self.stored[:2000]]
        self.figures["exact hit through Client, ms"] = median(
            milliseconds(self.daemon.client.lookup, q) for q in questions
        )

    def semantic(self, line):
        config, rows = load_config(), self.unseen(500)
        encoder = Encoder.load(config.model, config.model_dir, config.encoder_threads)
        self.figures["encoder alone, ms"] = median(milliseconds(encoder.embed, [row.question]) for row in rows)
        looked_up, stored = [], []
        for row in rows:
            taken, reply = line.send(message("/v1/lookup", question=row.question))
            looked_up.append(taken)
            if reply["status"] == "miss":
                stored.append(line.send(message("/v1/store", question=row.question, answer=row.answer))[0])
                self.daemon.client.settle()  # as the time that a model takes would allow
        self.figures["new question, verified, ms"] = median(looked_up)
        self.figures["new question, p99, ms"] = float(np.percentile(looked_up, 99))
        self.figures["store after a miss, ms"] = median(stored)

    def many_clients(self, line):
        requests, started = lookups(row.question for row in self.unseen(1500)), time.perf_counter()
        codes = Counter(reply["code"] for reply in asyncio.run(crowd(self.daemon.socket, requests, 32)))
        verified = len(requests) - codes["overloaded"] - codes["deadline"]
        self.figures["32 clients, new questions a second"] = verified / (time.perf_counter() - started)
        others = [row["text"] for row in records(self.data / "massive_en.jsonl")[:3000]]
        with beside(saturate, self.daemon.socket, others) as load:
            before = self.daemon.client.stats().lookups
            wait_for(lambda: self.daemon.client.stats().lookups > before)
            times = []
            for request in itertools.takewhile(lambda _: load.is_alive(), self.repeats):
                times.append(line.send(request)[0])
                time.sleep(0.002)
        self.figures["exact hit with the encoder saturated, p99, ms"] = float(np.percentile(times, 99))

    def busy_cores(self, line):
        with beside(spin), beside(spin):
            time.sleep(2)
            replies = [line.send(request) for request in lookups(row.question for row in self.unseen(300))]
            self.figures["cores busy: exact hit, ms"] = median(line.send(request)[0] for request in self.repeats)
        self.figures["cores busy: new question, ms"] = median(taken for taken, _ in replies)
        self.figures["cores busy: lookups shed"] = sum(r["code"] in ("deadline", "overloaded") for _, r in replies)

    def commands(self, line):
        for arguments in (["stats"], ["ask", "How can I top up my card by bank transfer?"]):
            times = [milliseconds(self.daemon.cli, *arguments) for _ in range(11)]
            self.figures[f"`{arguments[0]}`, whole process, ms"] = median(times)

    def memory(self, line):
        rows = records(self.data / "traps.jsonl")
        for language in ("pt", "fr"):
            rows += [
                {"a": row["text"], "b": row["text"]} for row in records(self.data / f"massive_{language}.jsonl")[:300]
            ]
        for row in rows:
            self.daemon.client.get_or_generate(row["a"], lambda question: f"Re: {question}.")
            self.daemon.client.lookup(row["b"])
        self.daemon.client.settle()
        self.figures["memory after traffic in six languages, MB"] = resident_mb(self.daemon)


def english(figures, daemon, stored, new):
    daemon.start('model = "english"')
    figures["English model: warm, s"] = warm(daemon, stored)
    daemon.client.settle()
    line = Line(daemon.socket)
    figures["English model: new question, ms"] = median(
        line.send(r)[0] for r in lookups(r.question for r in new[:2000])
    )
    figures["English model: memory, MB"] = resident_mb(daemon)


def ratios(figures, peer):
    figures["times GPTCache: exact hit"] = peer["repeat"] / figures["exact hit, ms"]
    figures["times GPTCache: new question"] = peer["new"] / figures["new question, verified, ms"]
    figures["times GPTCache: store"] = peer["store"] / figures["store after a miss, ms"]
    figures["times GPTCache: throughput"] = figures["32 clients, new questions a second"] / peer["throughput"]
    figures["times GPTCache: warm"] = peer["store"] * STORED / 1000 / figures["warm, s"]
    figures["share of GPTCache's memory"] = figures["memory after traffic in six languages, MB"] / peer["memory"]


@contextmanager
def fresh_daemon():
    with tempfile.TemporaryDirectory(prefix="sc-") as folder, Daemon(Path(folder)) as daemon:
        yield daemon


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets that docs/quality.md describes")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--peer-env", type=Path, default=Path("build/gptcache"), help="made if it is missing")
    parser.add_argument("--save", type=Path)
    options = parser.parse_args()
    parts, figures, rows = options.only or PARTS, Figures(), answered(options.data, "banking77", seed=7)
    stored, new = rows[:STORED], rows[STORED:]
    if "peer" in parts:
        peer = run_peer(options.peer_env, stored, [row.question for row in new])
        for name, unit in [
            ("repeat", "ms"),
            ("new", "ms"),
            ("store", "ms"),
            ("throughput", "a second"),
            ("memory", "MB"),
        ]:
            figures[f"GPTCache: {name}, {unit}"] = peer[name]
    if "main" in parts:
        with fresh_daemon() as daemon:
            Comparison(figures, options.data, daemon, stored, new).run()
        if "peer" in parts:
            ratios(figures, peer)
    if "english" in parts:
        with fresh_daemon() as daemon:
            english(figures, daemon, stored, new)
    if "sizes" in parts:
        with fresh_daemon() as daemon:
            sizes.measure(figures, daemon, rows)
    figures.save(options.save)


if __name__ == "__main__":
    main()
