"""Threads that work for an event loop, and take jobs of about one size together when several are waiting."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
SIZE_TOLERANCE = 1  # between jobs taken together


class _Waiting(NamedTuple, Generic[Job]):
    job: Job
    size: int


class Workers(Generic[Job, Result]):
    """`work` gives a result, or an exception to raise, for each job of a batch."""

    def __init__(self, work: Callable[[list[Job]], Iterable[Result | Exception]], *, threads: int, batch: int) -> None:
        self._work, self._threads, self._batch = work, threads, batch
        self._pool = ThreadPoolExecutor(threads, "lookup")
        self._lock = threading.Lock()  # guards the queue
        self._queue: dict[asyncio.Future[Result], _Waiting[Job]] = {}
        self.unfinished = 0

    async def run(self, job: Job, size: int, seconds: float) -> Result:
        """Raises TimeoutError after `seconds`. A job that has not begun by then never does."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        deadline = loop.call_later(seconds, _settle, future, TimeoutError())
        with self._lock:
            self._queue[future] = _Waiting(job, size)
        self.unfinished += 1
        try:
            self._pool.submit(self._serve)
            return await future
        finally:
            self.unfinished -= 1
            deadline.cancel()
            with self._lock:
                self._queue.pop(future, None)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _serve(self) -> None:
        """Runs once for each job, and finds nothing to do if others' batches have emptied the queue."""
        if batch := self._take():
            for future, result in zip(batch, self._work(list(batch.values())), strict=True):
                with suppress(RuntimeError):  # the loop has closed
                    future.get_loop().call_soon_threadsafe(_settle, future, result)

    def _take(self) -> dict[asyncio.Future[Result], Job]:
        """The oldest job and its like, leaving the other threads their share."""
        with self._lock:
            oldest = next(iter(self._queue.values()), None)
            alike = [
                future
                for future, one in self._queue.items()
                if oldest and abs(one.size - oldest.size) <= SIZE_TOLERANCE
            ]
            share = -(-len(self._queue) // self._threads)
            return {future: self._queue.pop(future).job for future in alike[: min(self._batch, share)]}


def _settle(future: asyncio.Future[Result], result: Result | Exception) -> None:
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
