"""The semantic layer's indexes: opened on demand, kept in line with the entries, saved and closed."""

import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from semcached.store.directory import DataDirectory
from semcached.store.entry import Scope
from semcached.store.index import ShardIndex, is_intact
from semcached.store.meanings import Meaning, Meanings, Vector

log = logging.getLogger(__name__)
MOST_OPEN = 64
PRELOADED = 8
LARGEST_SCAN = 256  # a context with more entries is searched through the graph
SYNC_BATCH = 32
SAVE_DELAY = 5  # seconds from a change to its save, plus 1 ms an entry: an index file is rewritten whole


class RebuildingError(Exception):
    """Too much is missing from the index to trust what it finds."""


class _Shard:
    def __init__(self, number: int) -> None:
        self.number = number
        self.lock = threading.Lock()  # guards the fields below
        self.index: ShardIndex | None = None
        self.closed = False
        self.missing: list[int] = []  # found, on opening, to differ between the index and the entries
        self.save_at: float | None = None


class Shards:
    """May be shared between threads. Lookups search; one background thread does the `upkeep`."""

    def __init__(self, directory: DataDirectory, meanings: Meanings, dimensions: int, token: int) -> None:
        self._path, self._meanings, self._dimensions, self._token = directory.index_file, meanings, dimensions, token
        self._lock = threading.Lock()  # guards the two below; never held while taking a shard's
        self._open: OrderedDict[int, _Shard] = OrderedDict()
        self._changed: dict[int, set[int]] = {}  # by shard: ids whose presence in the index may be wrong
        self._syncing = 0
        numbers = meanings.shards()
        directory.keep_only_indexes_of(numbers)
        for number in numbers[:PRELOADED]:
            self.changed(number, ())

    def changed(self, number: int, ids: Iterable[int]) -> None:
        with self._lock:
            self._changed.setdefault(number, set()).update(ids)

    def backlog(self) -> int:
        with self._lock:
            queued = sum(len(ids) or 1 for ids in self._changed.values())
            return self._syncing + queued + sum(len(shard.missing) for shard in self._open.values())

    def nearest(self, scope: Scope, vector: Vector, count: int, *, curated: bool) -> list[Meaning]:
        """Entries of this scope, some perhaps expired. The store confirms each one that the index names."""
        size = self._meanings.scope_size(scope.id, curated=curated)
        if not size:
            return []
        with self._use(scope.shard) as (shard, index):
            for _ in range(8):
                if not self._sync_batch(shard, index):
                    break
            if shard.missing:
                raise RebuildingError
            found = self._confirm(index.search(scope.id, vector, count), scope, curated) if size > LARGEST_SCAN else []
            if len(found) >= count // 2:
                return found
            among = self._meanings.ids_in_scope(scope.id, curated=curated)
            return self._confirm(index.scan(scope.id, vector, count, among), scope, curated)

    def sync_some(self) -> bool:
        """One small step towards indexes that match the entries. False if there was nothing to do."""
        with self._lock:
            behind = (shard.number for shard in self._open.values() if shard.missing)
            number = next(iter(self._changed), None) or next(behind, None)
            if number is None:
                return False
            self._syncing = 1
        try:
            with self._use(number) as (shard, index):
                self._sync_batch(shard, index)
        finally:
            self._syncing = 0
        return True

    def save(self, *, everything: bool = False) -> None:
        with self._lock:
            shards = list(self._open.values())
        for shard in shards:
            if shard.save_at is not None and (everything or shard.save_at <= time.monotonic()):
                self._save(shard)

    def problems(self, *, repair: bool) -> Iterator[str]:
        for number in self._meanings.shards():
            path = self._path(number)
            with self._use(number) as (shard, index):
                while self._sync_batch(shard, index):
                    pass
                if not repair and shard.save_at is None and path.exists() and not is_intact(path, self._token):
                    yield f"{path.name} fails its checksum"
                shard.missing = self._differences(number, index)
                with self._lock:
                    unexplained = set(shard.missing) - self._changed.get(number, set())
                if unexplained:
                    yield f"{path.name} differs from the store in {len(unexplained)} entries"
            if repair:
                self._save(shard)

    def _confirm(self, ids: list[int], scope: Scope, curated: bool) -> list[Meaning]:
        found = self._meanings.fetch(ids)
        return [one for one in found if one.entry.scope == scope and (one.entry.curated or not curated)]

    @contextmanager
    def _use(self, number: int) -> Iterator[tuple[_Shard, ShardIndex]]:
        while True:
            with self._lock:
                shard = self._open.get(number) or self._open.setdefault(number, _Shard(number))
                self._open.move_to_end(number)
                surplus = self._open.popitem(last=False)[1] if len(self._open) > MOST_OPEN else None
            if surplus:
                self._save(surplus, close=True)
            with shard.lock:
                if shard.closed:
                    continue
                if shard.index is None:
                    index = ShardIndex(self._path(number), self._dimensions, self._token)
                    shard.index, shard.missing = index, self._differences(number, index)
                yield shard, shard.index
                return

    def _differences(self, number: int, index: ShardIndex) -> list[int]:
        stored, indexed = self._meanings.ids_in_shard(number), index.ids()
        absent = np.setdiff1d(stored, indexed, assume_unique=True).tolist()
        return [*np.setdiff1d(indexed, stored, assume_unique=True).tolist(), *self._meanings.having_vectors(absent)]

    def _sync_batch(self, shard: _Shard, index: ShardIndex) -> bool:
        """Asks the store about each id, so the order in which changes were reported cannot matter."""
        with self._lock:
            changed = self._changed.get(shard.number, set())
            ids = [changed.pop() for _ in range(min(SYNC_BATCH, len(changed)))]
            if not changed:
                self._changed.pop(shard.number, None)
        if not (ids := ids or shard.missing[-SYNC_BATCH:]):
            return False
        present = self._meanings.vectors(ids)
        added = index.add(present)
        removed = index.remove(list(set(ids) - {row[0] for row in present}))
        if ids == shard.missing[-SYNC_BATCH:]:
            del shard.missing[-SYNC_BATCH:]
        if not len(index):
            shard.save_at = 0  # so that a flushed shard's file goes at once
        elif shard.save_at is None and (removed or added):
            shard.save_at = time.monotonic() + SAVE_DELAY + len(index) / 1000
        return True

    def _save(self, shard: _Shard, *, close: bool = False) -> None:
        try:
            with shard.lock:
                shard.closed |= close
                if shard.index is None or (close and shard.save_at is None):
                    return
                shard.save_at = None
                child = shard.index.begin_save()
            if child and os.waitpid(child, 0)[1]:
                raise OSError("the saving process failed")
        except OSError as error:
            shard.save_at = time.monotonic() + 60
            log.warning("cannot save %s (%s); it can be rebuilt", self._path(shard.number), error)
