"""semcached beside GPTCache and two floors, in one run. docs/performance.md gives the method.

python -m benchmarks.speed DATA [--only PART]... [--save FILE]
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import uvloop
from aiohttp import web

from benchmarks import sizes
from benchmarks.peer import gptcache
from benchmarks.quality_data import answered, records
from benchmarks.timing import Figures, Line, crowd, median, message, milliseconds, p99, resident_mb
from semcached.config import load_config
from semcached.encoder.embed import Encoder
from semcached.encoder.models import built_in
from tests.support import Daemon, wait_for

STORED = 10_000
REALLY_PUT = 300  # of GPTCache's entries
CLIENTS = 32
TURNS = 10  # a shared machine's speed drifts, so whatever is compared takes turns
PARTS = ("main", "english", "sizes")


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
    asyncio.run(crowd(path, lookups(questions), CLIENTS))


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


def shed(replies):
    return sum(reply["code"] in ("deadline", "overloaded") for reply in replies)


def turns(items):
    size = len(items) // TURNS
    return [items[start : start + size] for start in range(0, size * TURNS, size)]


class Comparison:
    def __init__(self, figures, data, daemon, peer, rows):
        self.figures, self.data, self.daemon, self.peer = figures, data, daemon, peer
        self.stored, self.new = rows[:STORED], iter(rows[STORED:])
        self.repeats = [row.question for row in self.stored[:3000]]
        self.bare_socket = daemon.folder / "bare.sock"

    def unseen(self, count):
        return list(itertools.islice(self.new, count))

    def compare(self, name, ours, theirs, *, more_is_better=False):
        self.figures[name], self.figures[f"{name}: GPTCache"] = ours, theirs
        self.figures[f"{name}: times better"] = ours / theirs if more_is_better else theirs / ours

    def run(self):
        self.daemon.start()
        with beside(bare_handler, self.bare_socket):
            wait_for(self.bare_socket.exists)
            for part in (self.fill, self.exact, self.semantic, self.stores, self.many_clients, self.saturated):
                part(Line(self.daemon.socket))
                self.daemon.client.settle()
        for part in (self.busy_cores, self.commands, self.memory):
            part(Line(self.daemon.socket))

    def fill(self, line):
        entries, model = [(row.question, row.answer) for row in self.stored], built_in("multilingual").repository
        puts = self.peer.call(
            "fill", model, str(self.daemon.folder / "peer"), entries[:REALLY_PUT], entries[REALLY_PUT:]
        )
        self.compare("warm, s", warm(self.daemon, self.stored), median(puts) * STORED / 1000)
        with self.figures.seconds("then studying the answers, in the background"):
            self.daemon.client.settle()

    def exact(self, line):
        bare, floor, ours, theirs = Line(self.bare_socket), [], [], []
        for questions, put in zip(turns(self.repeats), turns(self.repeats[:REALLY_PUT]), strict=True):
            floor += bare.times(lookups(questions))
            ours += line.times(lookups(questions))
            theirs += self.peer.call("get", put)
        self.figures["bare handler, ms"] = median(floor)
        self.compare("exact hit, ms", median(ours), median(theirs))
        through_client = (milliseconds(self.daemon.client.lookup, question) for question in self.repeats)
        self.figures["exact hit through Client, ms"] = median(through_client)

    def semantic(self, line):
        config, floor, ours, theirs = load_config(), [], [], []
        encoder = Encoder.load(config.model, config.model_dir, config.encoder_threads)
        for questions in turns([row.question for row in self.unseen(500)]):
            floor += [milliseconds(encoder.embed, [question]) for question in questions]
            ours += line.times(lookups(questions))
            theirs += self.peer.call("get", questions)
        self.figures["encoder alone, ms"] = median(floor)
        self.compare("new question, ms", median(ours), median(theirs))
        self.figures["new question, p99, ms"] = p99(ours)

    def stores(self, line):
        looked_up, ours, theirs = [], [], []
        for rows in turns(self.unseen(500)):
            missed = []
            for row in rows:
                taken, reply = line.send(message("/v1/lookup", question=row.question))
                looked_up.append(taken)
                if reply["status"] == "miss":
                    missed.append((row.question, row.answer))
                    ours.append(line.send(message("/v1/store", question=row.question, answer=row.answer))[0])
                    self.daemon.client.settle()  # as the time that a model takes would allow
            theirs += self.peer.call("put", missed)
        self.compare("store after a miss, ms", median(ours), median(theirs))
        self.figures["new question, between stores and pauses, ms"] = median(looked_up)

    def many_clients(self, line):
        ours, threaded, alone = [], [], []
        for questions in turns([row.question for row in self.unseen(1700)]):
            started = time.perf_counter()
            replies = asyncio.run(crowd(self.daemon.socket, lookups(questions), CLIENTS))
            ours.append((len(replies) - shed(replies)) / (time.perf_counter() - started))
            threaded.append(self.peer.call("answered_a_second", questions[: 2 * CLIENTS], CLIENTS))
            alone.append(self.peer.call("answered_a_second", questions[:CLIENTS], 1))
        better_way = max(median(threaded), median(alone))
        self.compare("32 clients, new questions a second", median(ours), better_way, more_is_better=True)

    def saturated(self, line):
        others = [row["text"] for row in records(self.data / "massive_en.jsonl")[:4000]]
        before, bare, floor, ours = self.daemon.client.stats().lookups, Line(self.bare_socket), [], []
        with beside(saturate, self.daemon.socket, others) as load:
            wait_for(lambda: self.daemon.client.stats().lookups > before)
            for request in itertools.takewhile(lambda _: load.is_alive(), lookups(self.repeats)):
                for times, target in ((floor, bare), (ours, line)):
                    times.append(target.send(request)[0])
                    time.sleep(0.002)
        self.figures["encoder saturated: bare handler, p99, ms"] = p99(floor)
        self.figures["encoder saturated: exact hit, ms"] = median(ours)
        self.figures["encoder saturated: exact hit, p99, ms"] = p99(ours)

    def busy_cores(self, line):
        with beside(spin), beside(spin):
            time.sleep(2)
            times, replies = zip(*map(line.send, lookups(row.question for row in self.unseen(300))), strict=True)
            self.figures["cores busy: exact hit, ms"] = median(line.times(lookups(self.repeats)))
        self.figures["cores busy: new question, ms"] = median(times)
        self.figures["cores busy: lookups shed"] = shed(replies)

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
        self.compare("memory after traffic in six languages, MB", resident_mb(self.daemon), resident_mb(self.peer))


def english(figures, daemon, stored, new):
    daemon.start('model = "english"')
    figures["English model: warm, s"] = warm(daemon, stored)
    daemon.client.settle()
    line = Line(daemon.socket)
    figures["English model: new question, ms"] = median(line.times(lookups(row.question for row in new[:2000])))
    figures["English model: memory, MB"] = resident_mb(daemon)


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
    if "main" in parts:
        with fresh_daemon() as daemon, gptcache(options.peer_env) as peer:
            Comparison(figures, options.data, daemon, peer, rows).run()
    if "english" in parts:
        with fresh_daemon() as daemon:
            english(figures, daemon, rows[:STORED], rows[STORED:])
    if "sizes" in parts:
        with fresh_daemon() as daemon:
            sizes.measure(figures, daemon, rows)
    figures.save(options.save)


if __name__ == "__main__":
    main()
