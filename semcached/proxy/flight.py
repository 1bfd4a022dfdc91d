"""One reply from the upstream, and the clients that read it, each at its own pace."""

import asyncio
import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from multidict import CIMultiDict

from semcached.errors import SemcachedError, UnavailableError
from semcached.proxy.formats.base import Completion

SHARED_WINDOW = 8 * 2**20  # bytes kept for late and slow readers: some 30,000 streamed tokens
PRIVATE_WINDOW = 2**18


class TooSlowError(UnavailableError):
    code = "too_slow"


class Seat:
    """A reader's place in a flight."""

    position: float = 0  # the next chunk to read; infinite for one who only waits for the end


class Flight:
    """Holds at most `window` bytes. The fastest reader sets the pace, and one left a window behind is dropped."""

    def __init__(self, request_id: str = "", form: Hashable = None, window: int = PRIVATE_WINDOW) -> None:
        self.request_id, self.form = request_id, form  # the first asker's
        self.task: asyncio.Task[None] | None = None  # fills the flight; cancelled when the last reader leaves
        self.started_at = 0.0  # when the upstream was called
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.reply_id: str | None = None
        self.completion: Completion | None = None
        self.stored = False
        self.failure: SemcachedError | None = None
        self.landed = False  # nothing more will be published
        self._ended_at = math.inf  # when the reply's terminator came, which the connection's end may trail
        self._window = window
        self._chunks: dict[int, bytes] = {}
        self._first = self._next = self._held = 0
        self._seats: set[Seat] = set()
        self._changed = asyncio.Event()

    def admits(self, asked_at: float) -> bool:
        """A good flight that ended during the asker's lookup still serves: that lookup came too early to hit."""
        if self._first:
            return False
        if self._ended_at == math.inf:
            return not self.landed
        return self.completion is not None and asked_at < self._ended_at

    def end(self, completion: Completion | None) -> None:
        self.completion, self._ended_at = completion, time.monotonic()

    async def publish(self, chunk: bytes) -> None:
        if not chunk:
            return
        self._chunks[self._next] = chunk
        self._next += 1
        self._held += len(chunk)
        self._wake()
        while self._held > self._window:
            if all(seat.position <= self._first for seat in self._seats):
                await self._changed.wait()
            else:
                self._held -= len(self._chunks.pop(self._first))
                self._first += 1

    def land(self, failure: SemcachedError | None = None) -> None:
        if not self.landed:
            self.landed, self.failure = True, failure if self._ended_at == math.inf else None
            self._wake()

    @contextmanager
    def seat(self) -> Iterator[Seat]:
        seat = Seat()
        self._seats.add(seat)
        try:
            yield seat
        finally:
            self._seats.remove(seat)
            if not self._seats and not self.landed and self.task:
                self.land(UnavailableError("every client left"))
                self.task.cancel()

    async def read(self, seat: Seat) -> bytes:
        """The next chunk; empty at the end. Raises the flight's failure once everything before it is read."""
        while seat.position >= self._next:
            if self.failure:
                raise self.failure
            if self.landed:
                return b""
            await self._changed.wait()
        if seat.position < self._first:
            raise TooSlowError("this client fell too far behind a shared reply")
        chunk = self._chunks[int(seat.position)]
        seat.position += 1
        if self._held > self._window:
            self._wake()
        return chunk

    def is_read_out(self, seat: Seat) -> bool:
        return self.landed and not self.failure and seat.position >= self._next

    async def outcome(self, seat: Seat) -> Completion | None:
        """Waits for the end without reading."""
        seat.position = math.inf
        self._wake()
        while not self.landed:
            await self._changed.wait()
        return self.completion

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()
