"""One JSON line a request, on standard error."""

import os
import threading
from collections import deque
from contextlib import suppress

import msgspec

MOST_UNWRITTEN = 20_000
LONGEST_LOGGED_QUESTION = 2000


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    time: float
    request_id: str
    profile: str
    layer: str
    code: str
    similarity: float | None
    latency_ms: float
    tokens_saved: int
    question: str | None = None


class RequestLog:
    """Written from a thread of its own: if nobody reads the log, lines are dropped and requests go on."""

    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=MOST_UNWRITTEN)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()
        self.add = self._lines.append

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1)

    def _run(self) -> None:
        encoder, last_round = msgspec.json.Encoder(), False
        while not last_round:
            last_round = self._closed.wait(0.1)
            unwritten = encoder.encode_lines([self._lines.popleft() for _ in range(len(self._lines))])
            with suppress(OSError):
                while unwritten:
                    unwritten = unwritten[os.write(2, unwritten) :]
