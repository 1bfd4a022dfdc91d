"""Which weights a model's name stands for just now. A name can be repointed, and its old answers must then miss."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from semcached.proxy.formats.base import UNDECODABLE
from semcached.proxy.headers import Caller
from semcached.proxy.memory import Memory
from semcached.proxy.upstream import OUTAGES, REFUSALS, Call, Upstream, UpstreamDownError, UpstreamError

_ANY_NAME = "*"
_LISTINGS = ("/api/tags", "/v1/models")
_LISTING_SECONDS = 2


class _Model(Struct):
    name: str = ""  # Ollama
    digest: str = ""
    id: str = ""
    root: str | None = None  # vLLM: the path or repository
    meta: dict[str, Any] | None = None  # llama.cpp: sizes


class _Listing(Struct):
    models: list[_Model] | None = None
    data: list[_Model] | None = None


class Revisions:
    def __init__(self, upstream: Upstream, memory: Memory, interval: float) -> None:
        self._upstream, self._memory, self._interval = upstream, memory, interval
        self._learnt = memory.learnt
        self._learnt.revisions_from = self._learnt.revisions_from or upstream.url
        self._listings: tuple[str, ...] = _LISTINGS  # the one that last told revisions comes first
        self._checked_at = -math.inf
        self._worth_waiting = True
        self._refused: set[str] = set()  # credentials lately found not to be allowed a listing
        self._check: asyncio.Task[None] | None = None

    async def of(self, model: str, caller: Caller) -> str:
        """At most `interval` old while the upstream is up. Steady traffic renews it without waiting."""
        age = time.monotonic() - self._checked_at
        if age > self._interval / 2 and caller.credential not in self._refused:
            if not self._check or self._check.done():
                self._check = asyncio.create_task(self._look(caller))
            if age > self._interval and self._worth_waiting:
                await asyncio.wait([self._check])
        known = self._learnt.revisions
        # A server that tells nothing is known by its address.
        return known.get(_canonical(model)) or known.get(_ANY_NAME) or self._learnt.revisions_from

    def doubt(self) -> None:
        self._checked_at = -math.inf

    async def _look(self, caller: Caller) -> None:
        refused = False
        found: dict[str, str] = {}
        for listing in self._listings:
            try:
                reply, body = await self._upstream.fetch(Call.on_behalf_of(caller, listing), _LISTING_SECONDS)
            except UpstreamDownError:
                return  # asking again costs little, and it may come back with another model
            except UpstreamError:
                self._checked_at, self._worth_waiting = time.monotonic(), False
                return
            if reply.status in OUTAGES:
                return
            refused |= reply.status in REFUSALS
            if reply.status == 200 and (found := _revisions_in(body)):
                self._listings = (listing, *(other for other in _LISTINGS if other != listing))
                break
        if refused and not found:
            self._refused.add(caller.credential)
            asyncio.get_running_loop().call_later(self._interval, self._refused.discard, caller.credential)
        else:
            self._checked_at, self._worth_waiting = time.monotonic(), True
            self._learn(found)

    def _learn(self, found: dict[str, str]) -> None:
        learnt = self._learnt
        # A gateway lists different models to different callers, so a name left out keeps its revision.
        kept = learnt.revisions if learnt.revisions_from == self._upstream.url and _ANY_NAME not in found else {}
        if (kept | found, self._upstream.url) != (learnt.revisions, learnt.revisions_from):
            learnt.revisions, learnt.revisions_from = kept | found, self._upstream.url
            self._memory.save_soon()


def _revisions_in(body: bytes) -> dict[str, str]:
    with suppress(*UNDECODABLE):
        listing = msgspec.json.decode(body, type=_Listing)
        digests = {_canonical(model.name): model.digest for model in listing.models or () if model.digest}
        served = listing.data or []
        described = {
            _canonical(model.id): msgspec.json.encode((model.id, model.root, model.meta), order="sorted").decode()
            for model in served
            if model.root or model.meta
        }
        if len(served) == len(described) == 1:  # llama.cpp answers to any name with its one model
            return dict.fromkeys([_ANY_NAME], *described.values())
        return digests or described
    return {}


def _canonical(name: str) -> str:
    return name.lower().removesuffix(":latest")
