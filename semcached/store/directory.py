"""The data directory: its format version, its privacy and its one owner."""

import fcntl
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from semcached.errors import InvalidError, LockedError

FORMAT = 1
_OWN_NAMES = ("FORMAT", "entries", "indexes", "address", "semcached.sock", "proxy.json")


class DataDirectory:
    """Holds the lock from construction until `close` or the process's end."""

    def __init__(self, path: Path, *, patience: float = 0) -> None:
        self.path, self.entries, self.indexes = path, path / "entries", path / "indexes"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(path, os.O_RDONLY)  # the directory itself, so that a read-only disk can be locked
        try:
            self._take_lock(time.monotonic() + patience)
            self._check_format()
            self._make_private()
        except BaseException:
            self.close()
            raise

    def index_file(self, shard: int) -> Path:
        return self.indexes / f"{shard:016x}.usearch"

    def keep_only_indexes_of(self, shards: Iterable[int]) -> None:
        for stray in set(self.indexes.iterdir()) - set(map(self.index_file, shards)):
            with suppress(OSError):
                stray.unlink()

    def close(self) -> None:
        os.close(self._lock)

    def _take_lock(self, deadline: float) -> None:
        while True:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise LockedError(f"another semcached process is already using {self.path}") from None
                time.sleep(0.05)

    def _check_format(self) -> None:
        marker = self.path / "FORMAT"
        if not marker.exists():
            with (draft := marker.with_suffix(".new")).open("w") as file:
                print(FORMAT, file=file, flush=True)
                os.fsync(file.fileno())
            draft.rename(marker)
        found = marker.read_text(errors="replace").strip()
        if found != str(FORMAT):
            raise InvalidError(
                f"{self.path} is in format {found[:20]!r}, and this semcached reads format {FORMAT}: "
                "upgrade semcached or choose another data directory"
            )

    def _make_private(self) -> None:
        # A folder that holds other things is not ours to close; its subfolders below keep the contents private.
        if self.path.stat().st_mode & 0o077 and all(item.name.startswith(_OWN_NAMES) for item in self.path.iterdir()):
            self.path.chmod(0o700)
        for folder in (self.entries, self.indexes):
            folder.mkdir(mode=0o700, exist_ok=True)
