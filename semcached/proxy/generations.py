"""The calls under way to the upstream: starts them, lets equal requests share one, and stores what they generate."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Hashable
from contextlib import AbstractContextManager, AsyncExitStack
from functools import partial
from typing import Any, TypeVar

from semcached.config import Config
from semcached.engine import Engine
from semcached.errors import SemcachedError
from semcached.proxy import headers, relay
from semcached.proxy.credentials import Credentials
from semcached.proxy.exam import Pair
from semcached.proxy.exchange import Exchange
from semcached.proxy.flight import PRIVATE_WINDOW, SHARED_WINDOW, Flight, Seat
from semcached.proxy.formats.base import Completion, Transcript
from semcached.proxy.headers import Caller
from semcached.proxy.judge import Case, Judge
from semcached.proxy.upstream import REFUSALS, Call, Upstream, UpstreamError
from semcached.records import LookupReply

log = logging.getLogger(__name__)
T = TypeVar("T")
_STORE_SECONDS = 1  # the longest that a reply's end waits for the store


class Generations:
    def __init__(self, engine: Engine, config: Config, upstream: Upstream, credentials: Credentials) -> None:
        self._engine, self._settings, self._upstream, self._credentials = engine, config.proxy, upstream, credentials
        self._longest_lookup = config.lookup_deadline + 1
        self._judge = Judge(engine, upstream, config.proxy.timeout)
        self._flights: dict[Hashable, list[Flight]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._spawn(self._judge.run())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def open_to(self, exchange: Exchange, found: LookupReply) -> list[Flight]:
        """The flights that this request may share."""
        flights = self._flights.get(self._flight_key(exchange, found), ())
        return [flight for flight in flights if flight.admits(exchange.began)]

    def join(self, flight: Flight, found: LookupReply) -> AbstractContextManager[Seat]:
        self._engine.ledger.share(found.request_id, flight.request_id)
        return flight.seat()

    def pass_through(self, call: Call, caller: Caller) -> Flight:
        flight = Flight()
        flight.task = self._spawn(self._call(call, caller, flight))
        return flight

    def launch(self, exchange: Exchange, found: LookupReply) -> Flight:
        key = self._flight_key(exchange, found)
        flight = Flight(found.request_id, exchange.chat.form, PRIVATE_WINDOW if key is None else SHARED_WINDOW)
        flight.task = self._spawn(self._generate(exchange, found, flight))
        if key is not None:
            self._flights.setdefault(key, []).append(flight)
            later = partial(asyncio.get_running_loop().call_later, self._longest_lookup, self._forget, key, flight)
            flight.task.add_done_callback(lambda _: later())
        return flight

    def _flight_key(self, exchange: Exchange, found: LookupReply) -> Hashable:
        controls = exchange.controls
        if found.status != "miss" or self._settings.shadow or controls.no_cache or controls.no_store:
            return None
        key = self._engine.ledger.flight_key(found.request_id)
        return None if key is None else (key, controls.ttl, *controls.sources)

    def _forget(self, key: Hashable, flight: Flight) -> None:
        self._flights[key].remove(flight)
        if not self._flights[key]:
            del self._flights[key]

    async def _generate(self, exchange: Exchange, found: LookupReply, flight: Flight) -> None:
        sent = headers.for_upstream(exchange.request.headers)
        sent.popall("Content-Length", None)
        call = Call("POST", exchange.target, sent, exchange.body)
        is_miss = found.status == "miss"
        keep = partial(self._keep, exchange, found) if is_miss and not exchange.controls.no_store else None
        queued = is_miss and not self._settings.shadow
        await self._call(call, exchange.caller, flight, exchange.wire.transcript(exchange.chat), keep, queued=queued)

    async def _call(
        self,
        call: Call,
        caller: Caller,
        flight: Flight,
        transcript: Transcript | None = None,
        keep: relay.Keep | None = None,
        *,
        queued: bool = False,
    ) -> None:
        try:
            async with AsyncExitStack() as stack:
                if queued:
                    await stack.enter_async_context(self._upstream.slot())
                if call.method == "POST":
                    stack.enter_context(self._engine.background.generating())
                    stack.enter_context(self._judge.standing_aside())
                flight.started_at = time.monotonic()
                reply = await stack.enter_async_context(self._upstream.open(call))
                if reply.status == 401 or (transcript and reply.status in REFUSALS):
                    self._credentials.refuse(caller)
                elif transcript and reply.status == 200:
                    self._credentials.accept(caller, reply.headers)
                await relay.fill(flight, reply, transcript, keep)
                flight.land()
        except SemcachedError as error:
            log.warning("%s", error)
            flight.land(error)
        finally:
            flight.land(UpstreamError("the reply could not be relayed"))

    async def _keep(self, exchange: Exchange, found: LookupReply, completion: Completion, seconds: float) -> bool:
        storing = self._spawn(self._store(exchange, found, completion, seconds))  # outlives a client that leaves
        await asyncio.wait([storing], timeout=_STORE_SECONDS)
        return storing.done() and not storing.cancelled() and storing.result()

    async def _store(self, exchange: Exchange, found: LookupReply, completion: Completion, seconds: float) -> bool:
        engine = self._engine
        try:
            judged = engine.settings(exchange.controls.profile).judge and not self._settings.shadow
            near_miss = engine.evidence.near_miss(found.request_id) if judged else None
            stored = (await engine.store(exchange.store_request(completion, found.request_id, seconds))).stored
        except Exception as error:
            log_failure("store", error)
            return False
        if near_miss and stored:
            pair = Pair(near_miss.question, near_miss.entry.question, near_miss.entry.answer)
            reach = exchange.wire, exchange.target, exchange.caller, exchange.chat.model, exchange.revision
            self._judge.submit(Case(found.request_id, pair, *reach))
        return stored

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def log_failure(step: str, error: Exception) -> None:
    log.warning("the cache's %s failed: %s", step, error, exc_info=not isinstance(error, SemcachedError))
