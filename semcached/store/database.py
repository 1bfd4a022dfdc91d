"""diskcache, without pickle, and the tables that share its transactions. No other module touches it."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import msgspec
from diskcache.core import DBNAME, MODE_RAW

from semcached.errors import UnavailableError

T = TypeVar("T")
log = logging.getLogger(__name__)
BUSY_TIMEOUT = 2  # seconds
_FAILURES = (sqlite3.Error, diskcache.Timeout, OSError)
_SETTINGS = {
    # Its own LRU makes every read a write, and it evicts without saying what. `Entries` does both instead.
    "eviction_policy": "none",
    "cull_limit": 0,
    "statistics": False,
    "sqlite_mmap_size": 0,
    "sqlite_cache_size": -2048,  # KiB, for each thread
    "sqlite_secure_delete": 1,
    "sqlite_temp_store": 2,  # memory; each statement that fires a trigger would otherwise journal to a file
    "sqlite_journal_size_limit": 2**23,
}


class _BytesOnly(diskcache.Disk):  # type: ignore[misc]
    """Integer keys and inline bytes. The stock class unpickles whatever a row tells it to."""

    def put(self, key: int) -> tuple[int, bool]:
        return int(key), True

    def get(self, key: object, raw: bool) -> object:
        return key

    def store(self, value: bytes, read: bool, key: object = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> bytes:
        if mode != MODE_RAW or not isinstance(value, bytes):
            raise OSError("not raw bytes")  # diskcache turns this into a miss
        return value

    def remove(self, file_path: str) -> None:
        pass


class _Cache(diskcache.Cache):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        schema = resources.files(__package__).joinpath("schema.sql").read_text()
        try:
            super().__init__(folder, timeout=BUSY_TIMEOUT, disk=_BytesOnly, **_SETTINGS)
            self._con.executescript(f"BEGIN; {schema} COMMIT;")
        except BaseException:
            self.close()
            raise

    def query(self, statement: str, values: Sequence[object]) -> list[Any]:
        return list(self._con.execute(statement, values))


class _ReadOnlyCache:
    """diskcache writes its settings as it opens, which a full or read-only disk refuses."""

    def __init__(self, folder: Path) -> None:
        self._file, self._log = folder / DBNAME, folder / f"{DBNAME}-wal"

    def query(self, statement: str, values: Sequence[object]) -> list[Any]:
        # Reading a log needs a shared-memory file, which exists if a log does; with no log, do without both.
        mode = "mode=ro" if self._log.exists() and self._log.stat().st_size else "immutable=1"
        # Closed each time: while one is open, SQLite lets no connection of this process write.
        with closing(sqlite3.connect(f"{self._file.as_uri()}?{mode}", uri=True)) as connection:
            return list(connection.execute(statement, values))

    def close(self) -> None:
        pass


def _is_damage(error: Exception) -> bool:
    return type(error) is sqlite3.DatabaseError


class Database:
    """Any thread may read. Writers take turns, in `transaction`. Every failure is an UnavailableError."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._turn = folder, threading.RLock()
        self.damaged = False
        try:
            self._cache: Any = _Cache(self._folder)
        except _FAILURES as error:
            if _is_damage(error):
                self.start_afresh()
            else:
                log.warning("cannot write to %s (%s); serving what it holds", folder, error)
                self._cache = _ReadOnlyCache(folder)

    @property
    def read_only(self) -> bool:
        return isinstance(self._cache, _ReadOnlyCache)

    def try_writable(self) -> None:
        with self._turn, suppress(*_FAILURES):
            self._cache = _Cache(self._folder)

    def start_afresh(self) -> None:
        """Sets a damaged database aside, whole, and opens an empty one."""
        aside = self._folder.with_name(f"entries.damaged-{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}")
        with self._turn:
            try:
                self._folder.rename(aside)
                self._folder.mkdir(mode=0o700)
                self._cache, self.damaged = _Cache(self._folder), False
            except _FAILURES as error:
                raise self._failure(error) from error
        log.error("the database was damaged; it is now in %s, and the cache starts empty", aside)

    def get(self, key: int) -> object:
        return self.value("SELECT value FROM Cache WHERE key = ? AND raw = 1", key)

    def set(self, key: int, value: bytes) -> None:
        self._cache.set(key, value)

    def rows(self, statement: str, *values: object) -> list[Any]:
        try:
            found: list[Any] = self._cache.query(statement, values)
        except _FAILURES as error:
            raise self._failure(error) from error
        return found

    def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(statement, *values)]

    def value(self, statement: str, *values: object) -> Any:
        return rows[0][0] if (rows := self.rows(statement, *values)) else None

    def for_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._cache._con.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Survives a crash of the process once it ends. To survive a power cut too, `sync`."""
        with self._turn:
            if self.read_only:
                raise UnavailableError("the store cannot be written: its disk is full or read-only")
            try:
                with self._cache.transact():
                    yield
            except _FAILURES as error:
                with suppress(sqlite3.Error):
                    self._cache._con.rollback()  # a failed COMMIT can leave the transaction open
                raise self._failure(error) from error

    def sync(self) -> None:
        """Forces everything to the disk, and empties the log, where deleted text would linger."""
        with self._turn:
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def load(self, name: str, kind: type[T]) -> T | None:
        stored = self.value("SELECT value FROM state WHERE name = ?", name)
        with suppress(msgspec.DecodeError):
            return None if stored is None else msgspec.json.decode(stored, type=kind)
        return None

    def save(self, values: Mapping[str, object]) -> None:
        self.for_each(
            "REPLACE INTO state VALUES (?, ?)", [(name, msgspec.json.encode(value)) for name, value in values.items()]
        )

    @cached_property
    def _page_size(self) -> int:
        return int(self.value("PRAGMA page_size"))

    def bytes_used(self) -> int:
        return int(self.value("PRAGMA page_count") * self._page_size)

    def bytes_free(self) -> int:
        disk = os.statvfs(self._folder)
        return disk.f_bavail * disk.f_frsize

    def close(self) -> None:
        self._cache.close()

    def _failure(self, error: Exception) -> UnavailableError:
        self.damaged |= _is_damage(error)
        return UnavailableError(f"the store failed: {str(error) or 'it is busy or read-only'}")


def id_list(ids: Iterable[int]) -> str:
    """The value for `json_each(?)`, which lets one prepared statement take any number of ids."""
    return msgspec.json.encode(list(ids)).decode()
