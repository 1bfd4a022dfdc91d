"""The asyncio client."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from semcached import records
from semcached.client import wire
from semcached.client.wire import Answer, Generated, T
from semcached.errors import SemcachedError

if TYPE_CHECKING:
    import asyncio  # imported where used, as it would add a third to every command's start

    Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class AsyncClient:
    """`Client`'s request-path methods, awaited. May be shared between the tasks of one event loop."""

    def __init__(self, socket: str | os.PathLike[str] | None = None, *, timeout: float = 2.0) -> None:
        self.timeout = timeout
        self.socket: Path | None = None
        self._named = socket
        self._idle: list[Connection] = []
        self._loop: object = None

    async def get_or_generate(
        self, question: str, generate: Callable[[str], Awaitable[str | Generated]], **fields: Any
    ) -> Answer:
        found = None
        with suppress(SemcachedError):
            found = await self.lookup(question, **wire.lookup_fields(fields))
        if found and found.answer is not None:
            return wire.answer_of(found.answer, found)
        started = time.monotonic()
        made = await generate(question)
        made = made if isinstance(made, Generated) else Generated(made)
        if found and found.status == "miss":
            with suppress(SemcachedError):
                stored = wire.store_fields(fields, made, found, time.monotonic() - started)
                await self.store(question, made.text, **stored)
        return wire.answer_of(made.text, found)

    async def lookup(self, question: str, **fields: Any) -> records.LookupReply:
        return await self.call("/v1/lookup", records.LookupRequest(question=question, **fields), records.LookupReply)

    async def store(self, question: str, answer: str, **fields: Any) -> records.StoreReply:
        request = records.StoreRequest(question=question, answer=answer, **fields)
        return await self.call("/v1/store", request, records.StoreReply)

    async def feedback(self, request_id: str, satisfied: bool) -> records.FeedbackReply:
        request = records.FeedbackRequest(request_id=request_id, satisfied=satisfied)
        return await self.call("/v1/feedback", request, records.FeedbackReply)

    async def flush(self, **fields: Any) -> int:
        return (await self.call("/v1/flush", records.FlushRequest(**fields), records.FlushReply)).removed

    async def stats(self) -> records.StatsReply:
        return await self.call("/v1/stats", None, records.StatsReply)

    async def health(self) -> records.Health:
        return await self.call("/health", None, records.Health)

    async def call(self, route: str, request: msgspec.Struct | None, reply: type[T]) -> T:
        import asyncio

        message = wire.frame(route, request)
        if self._loop is not asyncio.get_running_loop():  # connections belong to the loop that opened them
            self._loop, self._idle = asyncio.get_running_loop(), []
        try:
            async with asyncio.timeout(self.timeout):
                if self._idle:
                    with suppress(ConnectionError, EOFError):  # the daemon restarted meanwhile
                        return wire.unframe(*await self._exchange(self._idle.pop(), message), reply)
                return wire.unframe(*await self._exchange(await self._connect(), message), reply)
        except (OSError, EOFError, asyncio.LimitOverrunError) as error:
            raise wire.unreachable(self.socket, error) from error

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _connect(self) -> "Connection":
        import asyncio

        paths = wire.sockets_for(self._named)
        for self.socket in paths:
            with suppress(FileNotFoundError, ConnectionRefusedError):
                return await asyncio.open_unix_connection(str(self.socket))
        raise wire.NoDaemonError(paths)

    async def _exchange(self, connection: "Connection", message: bytes) -> tuple[bytes, bytes]:
        reader, writer = connection
        try:
            if writer.is_closing():
                raise ConnectionError("it closed the connection")
            writer.write(message)
            head = await reader.readuntil(wire.END_OF_HEAD)
            body = await reader.readexactly(wire.body_length(head))
        except BaseException:
            writer.close()  # a late reply must never reach the next call
            raise
        self._idle.append(connection)
        return head, body
