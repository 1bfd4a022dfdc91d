"""What the sidecar adds to a hit, and to the first token of a streamed miss, in each format.

    python -m benchmarks.proxy [--rounds 300] [--json]

The daemon is real and the model is a stand-in that answers at once. Each figure is a median of differences between
requests made in turn, in milliseconds: a hit against the same lookup on the socket, and a first token through the
sidecar against one straight from the model. The latter includes the semantic lookup. Its two parts follow: such a
lookup on the socket, and the first token of a `no-cache` request, which skips the lookup.
"""

import argparse
import http.client
import itertools
import json
import multiprocessing
import random
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tests.proxy.support import body_of, start_sidecar
from tests.proxy.upstream import FORMATS, Upstream, free_port
from tests.support import Daemon, wait_for

SIZES = {"usual": 1, "ten times": 10}  # of a 1 KB system prompt and a 1 KB answer
SYSTEM = "You answer questions for a shop, briefly and politely. " * 19
FIRST_TOKEN = b"Zebra"
VERBS = "clean paint repair store measure recycle insure move rent sharpen label wrap".split()  # noqa: SIM905
THINGS = "bicycle kettle ladder piano carpet mirror tent printer wardrobe canoe lamp helmet".split()  # noqa: SIM905
PLACES = "garage kitchen office garden cellar school attic hotel".split()  # noqa: SIM905


def answer_to(question: str) -> str:
    """Each question has its own, or the cache would learn that one answer serves them all."""
    task = question.removeprefix("How do I ").removeprefix("Tell me how to ").rstrip("?.")
    sentence = f"To {task}, see the guide. "
    return "Zebra. " + sentence * ((10_000 if question.startswith("Tell") else 1000) // len(sentence))


def serve_stand_in(port: int) -> None:
    with Upstream(answer_to, port) as model:
        model.plan(None, pause=0.02)  # as between a real model's tokens
        threading.Event().wait()


class Line:
    """One kept-alive connection, over TCP or a Unix socket."""

    def __init__(self, address: int | Path) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", address if isinstance(address, int) else 80)
        if isinstance(address, Path):
            self._connection.sock = socket.socket(socket.AF_UNIX)
            self._connection.sock.connect(str(address))

    def post(
        self, target: str, body: dict[str, object], until: bytes = b"", **headers: str
    ) -> tuple[float, str, bytes]:
        """Milliseconds until the reply's end, or until `until` came; then Cache-Status and the body."""
        data = json.dumps(body).encode()
        started = time.perf_counter()
        self._connection.request("POST", target, data, headers)
        response = self._connection.getresponse()
        received = b"" if until else response.read()
        while until not in received:
            received += response.read1() or exit_with(received)
        elapsed = (time.perf_counter() - started) * 1000
        return elapsed, response.getheader("Cache-Status", ""), received + response.read()


def exit_with(reply: bytes) -> bytes:
    raise SystemExit(f"unexpected reply: {reply[:200]!r}")


def new_questions() -> Iterator[str]:
    combinations = list(itertools.product(VERBS, THINGS, PLACES))
    random.Random(0).shuffle(combinations)
    return ("How do I {} a {} in the {}?".format(*words) for words in itertools.cycle(combinations))


class Bench:
    def __init__(self, daemon: Daemon, proxy_port: int, model_port: int, rounds: int) -> None:
        self._daemon, self._rounds = daemon, rounds
        self._questions = new_questions()  # for all rows, as the daemon remembers the vector of one asked before
        self._proxy, self._model, self._socket = Line(proxy_port), Line(model_port), Line(daemon.socket)

    def hit(self, kind: str, scale: int, *, stream: bool) -> float:
        question = "Tell me how to reset a password." if scale > 1 else "How do I reset a password?"
        body = body_of(kind, question, stream=stream, system=SYSTEM * scale)
        lookup = {"question": question, "context": {"system": SYSTEM * scale}}
        self._proxy.post(FORMATS[kind], body)
        self._daemon.client.store(answer=answer_to(question), **lookup)
        self._daemon.client.settle()
        added = []
        for _ in range(self._rounds):
            through, status, _ = self._proxy.post(FORMATS[kind], body)
            direct, _, reply = self._socket.post("/v1/lookup", lookup)
            assert "hit" in status and b'"exact"' in reply
            added.append(through - direct)
        return statistics.median(added)

    def first_token(self, kind: str, scale: int) -> tuple[float, float, float]:
        added, lookups, relays = [], [], []
        context, questions = {"system": SYSTEM * scale, "route": kind}, self._questions
        for question in itertools.islice(questions, self._rounds // 5):
            body = body_of(kind, question, stream=True, system=SYSTEM * scale)
            direct, _, _ = self._model.post(FORMATS[kind], body, FIRST_TOKEN)
            through, status, _ = self._proxy.post(FORMATS[kind], body, FIRST_TOKEN)
            added += [through - direct] * ("fwd=miss" in status)
            self._daemon.client.settle()
            relayed, _, _ = self._proxy.post(FORMATS[kind], body, FIRST_TOKEN, **{"Cache-Control": "no-cache"})
            relays.append(relayed - direct)
            self._daemon.client.settle()
            other = next(questions)
            lookups.append(self._socket.post("/v1/lookup", {"question": other, "context": context})[0])
            self._daemon.client.store(other, answer_to(other), context=context)
            self._daemon.client.settle()
        return statistics.median(added), statistics.median(lookups), statistics.median(relays)

    def row(self, kind: str, size: str) -> dict[str, object]:
        scale = SIZES[size]
        hits = (self.hit(kind, scale, stream=stream) for stream in (False, True))
        names = ("hit", "streamed hit", "first token", "its lookup", "its relay")
        figures = zip(names, (*hits, *self.first_token(kind, scale)), strict=True)
        return {"format": kind, "size": size} | {name: round(figure, 2) for name, figure in figures}


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=300, help="hits a figure; misses are a fifth as many")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    port = free_port()
    multiprocessing.Process(target=serve_stand_in, args=(port,), daemon=True).start()
    wait_for(lambda: is_listening(port))
    with tempfile.TemporaryDirectory(prefix="sc-") as folder, Daemon(Path(folder)) as daemon:
        proxy = start_sidecar(daemon, f"http://127.0.0.1:{port}", settle=True)
        bench = Bench(daemon, proxy.port, port, options.rounds)
        rows = [bench.row(kind, size) for size in SIZES for kind in FORMATS]
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        for cells in [rows[0].keys(), *(row.values() for row in rows)]:
            print("".join(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    main()
