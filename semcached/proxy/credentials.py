"""Which credentials the upstream accepts. A hit skips its authentication, so shared answers wait for its word."""

import asyncio
import math
import re
import time

from aiohttp import ClientResponse

from semcached.proxy.formats.base import Format
from semcached.proxy.headers import Caller, Headers, Pairs, credential_digest
from semcached.proxy.memory import Memory, Verdict
from semcached.proxy.upstream import (
    OUTAGES,
    REFUSALS,
    Call,
    Upstream,
    UpstreamDownError,
    UpstreamError,
    UpstreamTimeoutError,
)

_ABOUT_THE_CREDENTIAL = re.compile(rb"\bkey\b|api.?key|\btoken\b|auth|credential|bearer", re.IGNORECASE)
_ANONYMOUS = credential_digest([], "")
_TRUSTED_SECONDS = 60
_PROBE_SECONDS = 2
_MOST_VERDICTS = 10_000


class Credentials:
    def __init__(self, upstream: Upstream, memory: Memory, *, checked: bool) -> None:
        self._upstream, self._memory, self._checked = upstream, memory, checked
        if memory.learnt.verdicts_from != upstream.url:
            memory.learnt.verdicts_from, memory.learnt.verdicts = upstream.url, {}
        self._verdicts = memory.learnt.verdicts
        self._heard_at: dict[str, float] = {}
        self._probes: dict[str, asyncio.Task[bool]] = {}

    def standing(self, caller: Caller) -> bool | None:
        """Whether the upstream accepted the credential when it last saw it; None if it never has."""
        if verdict := self._verdicts.get(caller.credential):
            return verdict.accepted
        return None if self._checked else True

    def cors(self, caller: Caller) -> Pairs:
        verdict = self._verdicts.get(caller.credential)
        return verdict.cors if verdict else []

    def accept(self, caller: Caller, reply: Headers) -> None:
        cors = [(str(name), value) for name, value in reply.items() if name.lower().startswith("access-control-")]
        self._record(caller.credential, Verdict(True, cors))

    def refuse(self, caller: Caller) -> None:
        if caller.credential in self._verdicts:  # so that guessed keys cannot crowd out real ones
            self._record(caller.credential, Verdict(False))

    async def verify(self, caller: Caller, target: str, wire: Format, model: str) -> bool:
        """Asks the upstream, unless it has spoken lately."""
        key = caller.credential
        if not self._checked or time.monotonic() - self._heard_at.get(key, -math.inf) < _TRUSTED_SECONDS:
            return bool(self.standing(caller))
        if key not in self._probes:
            self._probes[key] = asyncio.create_task(self._probe(caller, target, wire, model))
            self._probes[key].add_done_callback(lambda _: self._probes.pop(key))
        return await asyncio.shield(self._probes[key])

    async def _probe(self, caller: Caller, target: str, wire: Format, model: str) -> bool:
        """Uses the route itself, since servers that guard it may leave their listings open.

        An invalid request costs the model nothing, and a complaint about its body shows that it got past the gate.
        Where its reply settles nothing, a request for one token does.
        """
        for fields in (wire.invalid_request, wire.ask(model, "Hi", 1)):
            try:
                reply, body = await self._upstream.fetch(Call.on_behalf_of(caller, target, fields), _PROBE_SECONDS)
            except (UpstreamDownError, UpstreamTimeoutError):
                return self._last_word(caller, down=True)
            except UpstreamError:
                continue
            if reply.status in OUTAGES:
                return self._last_word(caller, down=True)
            if reply.status in REFUSALS:
                self.refuse(caller)
                return False
            if reply.status == 200 or (fields is wire.invalid_request and _faults_the_body(reply, body)):
                self.accept(caller, reply.headers)
                return True
        return self._last_word(caller, down=False)

    def _last_word(self, caller: Caller, *, down: bool) -> bool:
        if verdict := self._verdicts.get(caller.credential):
            self._heard_at[caller.credential] = time.monotonic()  # or every hit would wait on a hung server
            return verdict.accepted
        # A server that asks for no credential would have answered this caller without one.
        return down and self._verdicts.get(_ANONYMOUS, Verdict(False)).accepted

    def _record(self, key: str, verdict: Verdict) -> None:
        if self._verdicts.pop(key, None) != verdict:
            self._memory.save_soon()
        self._verdicts[key], self._heard_at[key] = verdict, time.monotonic()
        if len(self._verdicts) > _MOST_VERDICTS:
            oldest = next(iter(self._verdicts))
            del self._verdicts[oldest]
            self._heard_at.pop(oldest, None)


def _faults_the_body(reply: ClientResponse, body: bytes) -> bool:
    """Some gateways say 400 to a bad key too. A 422 is FastAPI's, and may come before the handler's own check."""
    return reply.status == 400 and "WWW-Authenticate" not in reply.headers and not _ABOUT_THE_CREDENTIAL.search(body)
