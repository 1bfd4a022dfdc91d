"""What the sidecar has learnt of its upstream, kept so that hits are served after a restart with the model down."""

import asyncio
import logging
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from semcached.proxy.headers import Pairs

log = logging.getLogger(__name__)


class Verdict(Struct, omit_defaults=True):
    accepted: bool
    cors: Pairs = []  # what the upstream grants this caller's origin


class Learnt(Struct):
    verdicts_from: str = ""  # the upstream's URL
    verdicts: dict[str, Verdict] = {}  # by the credential's digest, least recently confirmed first
    revisions_from: str = ""
    revisions: dict[str, str] = {}  # by the model's name


class Memory:
    """All of it can be learnt again, so a damaged file is ignored and a failed write is only logged."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._unsaved = False
        self._saving: asyncio.Task[None] | None = None
        try:
            self.learnt = msgspec.json.decode(file.read_bytes(), type=Learnt)
        except (OSError, ValueError, msgspec.DecodeError):
            self.learnt = Learnt()

    def save_soon(self) -> None:
        self._unsaved = True
        if not self._saving or self._saving.done():
            self._saving = asyncio.create_task(self._save())

    async def close(self) -> None:
        if self._saving:
            await self._saving

    async def _save(self) -> None:
        while self._unsaved:
            self._unsaved = False
            try:
                await asyncio.to_thread(self._write, msgspec.json.encode(self.learnt))
            except (OSError, ValueError) as error:
                log.warning("cannot save %s: %s", self._file, error)

    def _write(self, data: bytes) -> None:
        draft = self._file.with_suffix(".new")
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(data)
        draft.replace(self._file)
