"""A store request on its way to becoming an entry."""

import random

import msgspec

from semcached.config import Settings
from semcached.records import StoreRequest
from semcached.runtime.ledger import Prompt, Ticket
from semcached.store.entry import Entry

TTL_SPREAD = 0.1  # entries stored together expire over the last tenth of their TTL, not all at once
SHORTEST_SPREAD_TTL = 60


class Draft(msgspec.Struct):
    request: StoreRequest
    entry: Entry | None = None  # None if it is refused
    ticket: Ticket | None = None  # the lookup that it answers
    refusal: str = ""


def entry_of(request: StoreRequest, prompt: Prompt, settings: Settings, now: float) -> Entry:
    ttl = request.ttl or (settings.reviewed_ttl if request.reviewed else settings.ttl)
    if ttl >= SHORTEST_SPREAD_TTL:
        ttl *= 1 - TTL_SPREAD * random.random()
    return Entry(
        profile=prompt.scope.profile,
        kb_version=prompt.scope.kb_version,
        context=prompt.scope.context,
        key=prompt.key,
        question=prompt.reading.text,
        answer=request.answer,
        created=now,
        expires=now + ttl,
        payload=prompt.reading.payload,
        reviewed=request.reviewed,
        sources=request.sources,
        origin=request.origin,
        tokens=request.tokens,
        latency_ms=request.latency_ms,
        extra=request.extra,
    )
