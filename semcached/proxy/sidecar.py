"""The order of the steps for a request to the sidecar: look up, then replay, share a generation or start one."""

import os
import time
from functools import partial

from aiohttp import web
from multidict import CIMultiDict

from semcached.config import Config
from semcached.engine import Engine
from semcached.errors import InvalidError, SemcachedError, TooLargeError, UnavailableError
from semcached.proxy import access, headers, relay
from semcached.proxy.credentials import Credentials
from semcached.proxy.exchange import Exchange
from semcached.proxy.flight import Flight, Seat
from semcached.proxy.formats import FORMATS
from semcached.proxy.formats.base import Completion, Format, Stamp
from semcached.proxy.generations import Generations, log_failure
from semcached.proxy.headers import Caller, Pairs
from semcached.proxy.memory import Memory
from semcached.proxy.revisions import Revisions
from semcached.proxy.upstream import REFUSALS, Call, Upstream, UpstreamError
from semcached.records import LookupReply


class NotCachedError(UnavailableError):
    code = "not_cached"
    status = 504


class Sidecar:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine, self._settings = engine, config.proxy
        self._upstream = Upstream(config.proxy)
        self._memory = Memory(config.data_dir / "proxy.json")
        self._credentials = Credentials(self._upstream, self._memory, checked=config.proxy.check_credentials)
        self._revisions = Revisions(self._upstream, self._memory, config.proxy.model_check_interval)
        self._generations = Generations(engine, config, self._upstream, self._credentials)

    async def close(self) -> None:
        await self._generations.close()
        await self._upstream.close()
        await self._memory.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            url = request.rel_url
            wire = FORMATS.get(url.raw_path) if request.method == "POST" else None
            access.check_host(request.headers.get("Host", ""), self._settings)
            caller = headers.read_caller(request.headers, url.raw_query_string, self._settings.credential_headers)
            if wire:
                return await self._serve(await self._receive(request, wire, caller))
            access.check_route(request.method, url.raw_path, self._settings)
            return await self._pass_through(request, caller)
        except SemcachedError as error:
            return relay.error_response(request, error)

    async def _receive(self, request: web.Request, wire: Format, caller: Caller) -> Exchange:
        controls = headers.read_controls(request.headers)
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge as error:
            raise TooLargeError(f"the request is over `max_body`, {self._settings.max_body} bytes") from error
        except web.RequestPayloadError as error:
            raise InvalidError("the request's body is damaged or wrongly compressed") from error
        return Exchange(request, wire, body, wire.read(body), controls, caller)

    async def _serve(self, exchange: Exchange) -> web.StreamResponse:
        try:
            found = await self._look_up(exchange)
            if found.hit:
                return self._replay_hit(exchange, found)
        except Exception as error:
            found = self._cache_failed(exchange, error)
        try:
            if exchange.controls.only_if_cached:
                raise NotCachedError("no answer is cached, and the request says only-if-cached")
            return await self._forward(exchange, found)
        except SemcachedError as error:
            if isinstance(error, UpstreamError) and (held_back := self._held_back(exchange, found)):
                return held_back
            notes = [*self._credentials.cors(exchange.caller), *_forward_headers(found)]
            return relay.error_response(exchange.request, error, notes)

    async def _look_up(self, exchange: Exchange) -> LookupReply:
        engine, chat, caller = self._engine, exchange.chat, exchange.caller
        settings = engine.settings(exchange.controls.profile)
        if bypass := chat.bypass if settings.enabled else "disabled":
            return engine.bypass(exchange.lookup_request(), bypass)
        exchange.revision = await self._revisions.of(chat.model, caller)
        verify = partial(self._credentials.verify, caller, exchange.target, exchange.wire, chat.model)
        standing = self._credentials.standing(caller)
        warmed = exchange.warmed_contexts()
        accepted = await verify() if settings.share_across_credentials else bool(standing)
        exchange.set_context(self._settings, settings, accepted=accepted)
        if warmed and standing is None and not settings.share_across_credentials:
            # The upstream is asked about a new credential only when a warmed answer depends on it.
            waiting = await engine.lookup(exchange.lookup_request(probe=True), shared=warmed)
            accepted = _is_warmed(waiting) and await verify()
        request = exchange.lookup_request(refresh=standing is False and not accepted)
        found = await engine.lookup(request, shared=warmed if accepted else (), shadow=self._settings.shadow)
        if _is_warmed(found) and standing and not await verify():
            return engine.bypass(request, "credential_refused")
        return found

    async def _forward(self, exchange: Exchange, found: LookupReply) -> web.StreamResponse:
        generations = self._generations
        flights = generations.open_to(exchange, found)
        if flights and not any(flight.form == exchange.chat.form for flight in flights):
            with generations.join(flights[0], found) as seat:  # the same request in another form: replay its outcome
                if completion := await flights[0].outcome(seat):
                    return self._replay(exchange, completion, _forward_headers(found, "collapsed"))
        for flight in generations.open_to(exchange, found):
            if flight.form == exchange.chat.form:
                with generations.join(flight, found) as seat:
                    first = await flight.read(seat)
                    if flight.status not in REFUSALS:  # which was about the first asker's credential
                        return await self._deliver(exchange, found, flight, seat, first, joined=True)
                break
        flight = generations.launch(exchange, found)
        with flight.seat() as seat:
            return await self._deliver(exchange, found, flight, seat, await flight.read(seat), joined=False)

    async def _deliver(
        self, exchange: Exchange, found: LookupReply, flight: Flight, seat: Seat, first: bytes, *, joined: bool
    ) -> web.StreamResponse:
        if (flight.status >= 500 or flight.status == 429) and (held_back := self._held_back(exchange, found)):
            return held_back
        notes = [f"fwd-status={flight.status}"]
        if joined:  # the first asker's cookies and request ids are not for the others
            sent = CIMultiDict(self._credentials.cors(exchange.caller))
            sent.extend((name, flight.headers[name]) for name in headers.OF_THE_BODY if name in flight.headers)
            notes.append("collapsed")
        else:
            sent = flight.headers.copy()
            notes += ["stored"] * flight.stored
        sent.extend(_forward_headers(found, *notes))
        return await relay.deliver(
            exchange.request,
            flight,
            seat,
            first,
            sent,
            patience=self._settings.client_timeout,
            events=exchange.chat.stream and flight.status == 200,
            new_id=exchange.wire.id_prefix + _nonce() if joined and flight.status == 200 else None,
        )

    async def _pass_through(self, request: web.Request, caller: Caller) -> web.StreamResponse:
        body = request.content if request.body_exists else None
        call = Call(request.method, request.rel_url.raw_path_qs, headers.for_upstream(request.headers), body)
        flight = self._generations.pass_through(call, caller)
        try:
            with flight.seat() as seat:
                first = await flight.read(seat)
                flight.headers.add("Cache-Status", "semcached; fwd=bypass; detail=route")
                patience = self._settings.client_timeout
                return await relay.deliver(
                    request, flight, seat, first, flight.headers, patience=patience, events=False
                )
        finally:
            if not access.is_open_by_default(request.method, request.path):
                self._revisions.doubt()  # it may have pulled or replaced a model

    def _held_back(self, exchange: Exchange, found: LookupReply) -> web.Response | None:
        hit = None if self._settings.shadow else self._engine.evidence.held_back(found.request_id)
        return self._replay_hit(exchange, hit) if hit else None

    def _replay_hit(self, exchange: Exchange, found: LookupReply) -> web.Response:
        completion = Completion(found.answer or "", found.tokens or 0, {} if _is_warmed(found) else found.extra or {})
        return self._replay(exchange, completion, headers.hit_headers(found))

    def _replay(self, exchange: Exchange, completion: Completion, notes: Pairs) -> web.Response:
        wire, chat = exchange.wire, exchange.chat
        return web.Response(
            body=wire.replay(chat, completion, Stamp(_nonce(), time.time())),
            content_type=wire.stream_type if chat.stream else "application/json",
            charset="utf-8",
            headers=[*self._credentials.cors(exchange.caller), *notes],
        )

    def _cache_failed(self, exchange: Exchange, error: Exception) -> LookupReply:
        log_failure("lookup", error)
        try:
            return self._engine.bypass(exchange.lookup_request(), "cache_failed")
        except Exception:
            return LookupReply("bypass", _nonce(), "cache_failed", "cache_failed")


def _is_warmed(found: LookupReply) -> bool:
    """What the sidecar stores itself always has `extra`."""
    return found.hit and bool(found.reviewed or not found.extra)


def _forward_headers(found: LookupReply, *notes: str) -> Pairs:
    forward = "bypass" if found.status == "bypass" else "request" if found.code == "refresh" else "miss"
    return headers.forward_headers(found, forward, *notes)


def _nonce() -> str:
    return os.urandom(12).hex()
