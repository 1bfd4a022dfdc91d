"""Periodic work: expiry, eviction, saving what traffic has taught, and recovering the database."""

import asyncio
import ctypes
import logging
import time

from semcached.engine import Engine
from semcached.errors import UnavailableError

log = logging.getLogger(__name__)
_LIBC = ctypes.CDLL(None)
PERIOD = 1  # seconds
LONGEST_UNSAVED_CLOCK = 60


def _release_freed_memory() -> None:
    """glibc keeps what each thread has freed, tens of megabytes after a batch, until it is asked."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


class Upkeep:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._store = engine, engine.storage
        self._saved_at = 0.0

    async def run(self) -> None:
        last_failure = ""
        while True:
            try:
                await self._recover()
                await self._sweep()
                if self._engine.recorder.stats.changed:
                    await asyncio.to_thread(_release_freed_memory)
                await self.save()
                last_failure = ""
            except Exception as error:
                if str(error) != last_failure:
                    log.warning("upkeep failed: %s", error, exc_info=not isinstance(error, UnavailableError))
                last_failure = str(error)
            await asyncio.sleep(PERIOD)

    async def save(self, *, closing: bool = False) -> None:
        """Writes nothing while idle but the clock, once a minute, to spare flash storage."""
        store, stats = self._store, self._engine.recorder.stats
        await store.write(store.entries.write_recency)
        await store.write(store.samples.write)
        if closing or stats.changed or time.monotonic() - self._saved_at > LONGEST_UNSAVED_CLOCK:
            stats.changed, self._saved_at = False, time.monotonic()
            state = {"stats": stats.saved(store.entries.removed), "clock": store.clock.saved()}
            await store.write(store.database.save, state | self._engine.profiles.unsaved_budgets())

    async def _sweep(self) -> None:
        store = self._store
        self._engine.ledger.forget_old(store.clock.now())
        while await store.write(store.entries.expire) or await store.write(store.entries.evict):
            self._engine.background.wake()

    async def _recover(self) -> None:
        database = self._store.database
        if database.read_only:
            await self._store.write(database.try_writable)
        if database.damaged:
            await self._store.write(database.start_afresh)
            await self._engine.profiles.save_choices()
            if matcher := self._engine.background.matcher:
                matcher.shards = await self._store.write(matcher.open_shards)
