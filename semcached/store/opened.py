"""The store's parts, opened together, and the one thread that writes for requests."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from semcached.config import Config
from semcached.errors import UnavailableError
from semcached.records import StoreReply
from semcached.store.clock import Clock
from semcached.store.database import Database
from semcached.store.directory import DataDirectory
from semcached.store.entries import Entries
from semcached.store.entry import Entry
from semcached.store.meanings import Meanings
from semcached.store.samples import Samples

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
MOST_QUEUED_WRITES = 512


class Store:
    def __init__(self, config: Config, *, patience: float = 0) -> None:
        self.directory = DataDirectory(config.data_dir, patience=patience)
        self.database = Database(self.directory.entries)
        self.clock = Clock(self.database.load("clock", tuple[float, float]))
        self.entries = Entries(self.database, self.clock, size_limit=config.size_limit, max_shards=config.max_shards)
        self.meanings = Meanings(self.database)
        self.samples = Samples(self.database, self.clock)
        self._writer = ThreadPoolExecutor(1, "writer")
        self._queued = 0

    async def write(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Runs `work` after all that was asked for before it, so a flush always follows the stores it must undo."""
        if self._queued >= MOST_QUEUED_WRITES:
            raise UnavailableError(f"{MOST_QUEUED_WRITES} writes are already waiting; try again shortly")
        self._queued += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._writer, work, *arguments)
        finally:
            self._queued -= 1

    async def put(self, items: Sequence[Entry | str]) -> list[StoreReply]:
        """Writes the entries together. A string stands for one that was refused, and is the reason."""
        entries = [item for item in items if isinstance(item, Entry)]
        written = iter(await self.write(self.entries.put, entries) if entries else ())
        return [next(written) if isinstance(item, Entry) else StoreReply(stored=False, reason=item) for item in items]

    def close(self) -> None:
        self._writer.submit(self.database.close)
        self._writer.shutdown()
        with suppress(UnavailableError):
            self.database.sync()  # SQLite would only once every thread's connection had closed
        self.database.close()
        self.directory.close()
