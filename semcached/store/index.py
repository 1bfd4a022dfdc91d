"""One shard's usearch index, and its checksummed file."""

import os
import threading
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import shake_128
from pathlib import Path

import numpy as np
import onnxruntime  # noqa: F401  # it crashes the process if it loads after usearch, which exports symbols globally
from numpy.typing import NDArray
from usearch.index import Index

from semcached.store.meanings import Vector

Ids = NDArray[np.uint64]
SEARCH_BREADTH = 96
LARGEST_INLINE_SAVE = 10_000  # vectors; usearch holds the GIL while saving, about 1 ms a thousand


@lru_cache(maxsize=1024)
def _signs(scope: int, dimensions: int) -> Vector:
    """A scope's own pattern of sign flips.

    Flipping keeps every cosine within a scope and takes those between scopes to about zero.
    So any number of contexts share one index without crowding each other out of a search.
    """
    bits = np.unpackbits(np.frombuffer(shake_128(scope.to_bytes(8)).digest(dimensions // 8 + 1), np.uint8))
    return bits[:dimensions].astype(np.float32) * 2 - 1


def _checksum(path: Path, length: int, seed: int) -> bytes:
    with path.open("rb") as file:
        for start in range(0, length, 2**20):
            seed = zlib.crc32(file.read(min(2**20, length - start)), seed)
    return seed.to_bytes(4)


def is_intact(path: Path, token: int) -> bool:
    """usearch can crash on a damaged file, so none is loaded unchecked."""
    with suppress(OSError), path.open("rb") as file:
        length = file.seek(-4, os.SEEK_END)
        return file.read() == _checksum(path, length, token)
    return False


class ShardIndex:
    """Not for sharing between threads: `Shards` holds a lock around each use."""

    def __init__(self, path: Path, dimensions: int, token: int) -> None:
        self._path, self._dimensions, self._token = path, dimensions, token
        self._index = Index(ndim=dimensions, metric="ip", dtype="f16")
        if is_intact(path, token):
            self._index.load(str(path))
        self._index.expansion_search = SEARCH_BREADTH  # type: ignore[misc]

    def __len__(self) -> int:
        return len(self._index)

    def ids(self) -> Ids:
        return np.asarray(self._index.keys, np.uint64)

    def add(self, rows: Sequence[tuple[int, int, Vector]], threads: int = 1) -> bool:
        """Each row is an id, its scope and its vector. False if none was new and usable."""
        usable = {
            entry_id: vector * _signs(scope, self._dimensions)
            for entry_id, scope, vector in rows
            if entry_id not in self._index and len(vector) == self._dimensions and np.isfinite(vector).all()
        }
        if usable:
            self._index.add(np.array(list(usable), np.uint64), np.array(list(usable.values())), threads=threads)
        return bool(usable)

    def remove(self, ids: list[int]) -> bool:
        return bool(ids) and bool(np.any(self._index.remove(np.array(ids, np.uint64))))

    def search(self, scope: int, vector: Vector, count: int) -> list[int]:
        """Approximate. Other scopes' entries fill the list only where this one has too few near the vector."""
        found = self._index.search(vector * _signs(scope, self._dimensions), count, threads=1)
        return list(found.keys.tolist())

    def scan(self, scope: int, vector: Vector, count: int, among: Ids) -> list[int]:
        """Exact, among the given entries."""
        among = among[self._index.contains(among)] if len(among) else among
        if len(among) <= count:
            return list(among.tolist())
        similarities = np.asarray(self._index.get(among, dtype="f32")) @ (vector * _signs(scope, self._dimensions))
        return list(among[np.argpartition(-similarities, count)[:count]].tolist())

    def begin_save(self) -> int | None:
        """Saves, or returns the id of a child process that is saving a snapshot and must be waited for."""
        if not len(self):
            self._path.unlink(missing_ok=True)
        elif len(self) <= LARGEST_INLINE_SAVE:
            self._write()
        else:
            with warnings.catch_warnings(action="ignore"):  # about threads, whose locks the child never takes
                child = os.fork()
            if child:
                return child
            try:
                os.closerange(3, 2**20)  # or the child would keep the lock and the sockets after a crash
                self._write()
                os._exit(0)
            finally:
                os._exit(1)
        return None

    def _write(self) -> None:
        # No fsync: a file torn by a power cut fails its checksum and is rebuilt.
        draft = self._path.with_suffix(f".{threading.get_native_id()}.tmp")
        try:
            self._index.save(str(draft))
            length = draft.stat().st_size
            if length != self._index.serialized_length:  # usearch does not always report a full disk
                raise OSError("the index was cut short")
            with draft.open("ab") as file:
                file.write(_checksum(draft, length, self._token))
            draft.rename(self._path)
        except RuntimeError as error:
            raise OSError(str(error)) from error
        finally:
            draft.unlink(missing_ok=True)
