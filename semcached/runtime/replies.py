"""A lookup's outcomes, each with its reason in words."""

from msgspec.structs import replace

from semcached.policy.verify import Verdict
from semcached.records import LookupReply
from semcached.runtime.ledger import Ticket
from semcached.store.entry import Entry, public_id

_BYPASSES = {
    "disabled": "the cache is switched off",
    "personal": "it concerns the asker's own records",
    "identifier": "it carries an identifier",
    "time_sensitive": "it is about this moment",
    "used_tools": "its answer comes from tools",
    "earlier_turns": "its answer depends on the conversation so far",
}


def bypass(ticket: Ticket, code: str) -> LookupReply:
    return LookupReply("bypass", ticket.id, f"{code}: {_BYPASSES.get(code, 'the proxy does not cache this')}", code)


def miss(ticket: Ticket, code: str, detail: str) -> LookupReply:
    return LookupReply("miss", ticket.id, f"{code}: {detail}", code)


def unverified(ticket: Ticket, verdict: Verdict) -> LookupReply:
    if verdict.served:
        return miss(ticket, "entry_gone", "the matching entry was removed during the lookup")
    reply = miss(ticket, verdict.code, verdict.detail)
    if nearest := verdict.candidate:
        reply.nearest, reply.similarity = nearest.question, round(nearest.similarity, 4)
        reply.confidence = round(1 - verdict.risk, 4)
    return reply


def hit(ticket: Ticket, entry: Entry, verdict: Verdict | None = None) -> LookupReply:
    assert ticket.match
    reply = LookupReply(
        "exact",
        ticket.id,
        "exact: the same question is stored",
        "exact",
        answer=entry.answer,
        id=public_id(ticket.match.entry),
        similarity=1.0,
        age=max(0.0, ticket.opened - entry.created),
        expires_in=entry.expires - ticket.opened,
        reviewed=entry.reviewed,
        origin=entry.origin,
        tokens=entry.tokens or None,
        extra=entry.extra,
    )
    if ticket.match.question is not None:
        reply.status, reply.code, reply.nearest = "semantic", "verified", entry.question
        reply.reason = f"verified: {verdict.detail}" if verdict else "verified"
        reply.similarity, reply.confidence = round(ticket.match.similarity, 4), round(1 - ticket.match.risk, 4)
    return reply


def withheld(would_be: LookupReply, code: str) -> LookupReply:
    reply = LookupReply(
        "miss", would_be.request_id, f"{code}: a hit, held back to compare with the model's answer", code
    )
    return replace(reply, nearest=would_be.nearest, similarity=would_be.similarity, confidence=would_be.confidence)
