"""The blocking client."""

import os
import socket as sockets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from semcached import records
from semcached.client import wire
from semcached.client.wire import Answer, Generated, T
from semcached.errors import ModelError, SemcachedError


class Client:
    """May be shared between threads. Keyword fields are those of the route's request."""

    def __init__(self, socket: str | os.PathLike[str] | None = None, *, timeout: float = 2.0) -> None:
        self.timeout = timeout
        self.socket: Path | None = None  # where a daemon was last found
        self._named = socket
        self._idle: list[sockets.socket] = []
        self._process = os.getpid()

    def get_or_generate(self, question: str, generate: Callable[[str], str | Generated], **fields: Any) -> Answer:
        """The cached answer, or else `generate(question)`, stored. No failure of the cache is raised."""
        found = None
        with suppress(SemcachedError):
            found = self.lookup(question, **wire.lookup_fields(fields))
        if found and found.answer is not None:
            return wire.answer_of(found.answer, found)
        started = time.monotonic()
        made = generate(question)
        made = made if isinstance(made, Generated) else Generated(made)
        if found and found.status == "miss":
            with suppress(SemcachedError):
                self.store(question, made.text, **wire.store_fields(fields, made, found, time.monotonic() - started))
        return wire.answer_of(made.text, found)

    def lookup(self, question: str, **fields: Any) -> records.LookupReply:
        return self.call("/v1/lookup", records.LookupRequest(question=question, **fields), records.LookupReply)

    def store(self, question: str, answer: str, **fields: Any) -> records.StoreReply:
        request = records.StoreRequest(question=question, answer=answer, **fields)
        return self.call("/v1/store", request, records.StoreReply)

    def store_many(self, entries: list[records.StoreRequest]) -> list[records.StoreReply]:
        return self.call("/v1/store_many", records.StoreManyRequest(entries=entries), records.StoreManyReply).results

    def feedback(self, request_id: str, satisfied: bool) -> records.FeedbackReply:
        request = records.FeedbackRequest(request_id=request_id, satisfied=satisfied)
        return self.call("/v1/feedback", request, records.FeedbackReply)

    def flush(self, **fields: Any) -> int:
        return self.call("/v1/flush", records.FlushRequest(**fields), records.FlushReply).removed

    def entries(self, **fields: Any) -> Iterator[records.EntryView]:
        """Every matching entry, fetched a page at a time."""
        request = records.ListRequest(**fields)
        while True:
            page = self.call("/v1/entries", request, records.ListReply)
            yield from page.entries
            if page.next is None:
                return
            request.after = page.next

    def profile(self, profile: str = records.DEFAULT, **changes: Any) -> records.ProfileReply:
        return self.call("/v1/profile", records.ProfileRequest(profile=profile, **changes), records.ProfileReply)

    def stats(self) -> records.StatsReply:
        return self.call("/v1/stats", None, records.StatsReply)

    def health(self) -> records.Health:
        return self.call("/health", None, records.Health)

    def settle(self, progress: Callable[[int], object] = lambda left: None, *, fully: bool = True) -> None:
        """Waits for all background work or, if not `fully`, until everything stored can be found by meaning."""
        while True:
            health = self.health()
            left = health.pending if fully else health.unindexed
            if not left and health.status != "starting":
                return
            if health.status == "degraded":
                raise ModelError(health.detail)
            progress(left)
            time.sleep(0.1 if left > 100 else 0.01)

    def call(self, route: str, request: msgspec.Struct | None, reply: type[T]) -> T:
        """Any route: a POST of `request`, or a GET if that is None."""
        message, deadline = wire.frame(route, request), time.monotonic() + self.timeout
        try:
            if connection := self._reusable():
                with suppress(ConnectionError):  # the daemon restarted while this connection lay idle
                    return wire.unframe(*self._exchange(connection, message, deadline), reply)
            return wire.unframe(*self._exchange(self._connect(), message, deadline), reply)
        except OSError as error:
            raise wire.unreachable(self.socket, error) from error

    def connect(self) -> Self:
        """Fails now, rather than at the first call, if there is no daemon."""
        try:
            self._idle.append(self._connect())
        except OSError as error:
            raise wire.unreachable(self.socket, error) from error
        return self

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reusable(self) -> sockets.socket | None:
        if self._process != os.getpid():  # sharing a parent's connection would cross their replies
            self._process, self._idle = os.getpid(), []
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> sockets.socket:
        paths = wire.sockets_for(self._named)
        for self.socket in paths:
            connection = sockets.socket(sockets.AF_UNIX)
            connection.settimeout(self.timeout)
            try:
                connection.connect(str(self.socket))
                return connection
            except OSError as error:
                connection.close()
                if not isinstance(error, FileNotFoundError | ConnectionRefusedError):
                    raise
        raise wire.NoDaemonError(paths)

    def _exchange(self, connection: sockets.socket, message: bytes, deadline: float) -> tuple[bytes, bytes]:
        def receive() -> bytes:
            connection.settimeout(max(deadline - time.monotonic(), 1e-6))
            if chunk := connection.recv(2**16):
                return chunk
            raise ConnectionError("it closed the connection")

        try:
            connection.settimeout(self.timeout)
            connection.sendall(message)
            received = receive()
            while wire.END_OF_HEAD not in received:
                received += receive()
            head, _, start = received.partition(wire.END_OF_HEAD)
            body, length = bytearray(start), wire.body_length(head)
            while len(body) < length:
                body += receive()
        except BaseException:
            connection.close()  # a late reply must never reach the next call
            raise
        self._idle.append(connection)
        return head, bytes(body)
