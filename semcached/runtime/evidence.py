"""What the cache learns after a lookup: from audits, shadow runs, users' feedback and reviewers' verdicts."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from semcached.errors import NotFoundError, UnavailableError
from semcached.policy.read import read
from semcached.records import FeedbackReply, FeedbackRequest, LookupReply, VerdictRequest
from semcached.runtime import replies
from semcached.runtime.background import Background
from semcached.runtime.ledger import Ledger, Match, Ticket
from semcached.runtime.profiles import Profiles
from semcached.stats import Stats
from semcached.store.entry import Entry, answer_hash, digest
from semcached.store.opened import Store

MOST_REJECTED = 200  # questions remembered on one entry
_OUTCOMES = {True: "agree", False: "disagree"}


class Matched(NamedTuple):
    ticket: Ticket
    question: str  # as asked
    entry: Entry


def matched_entry(store: Store, match: Match | None) -> Entry | None:
    """The entry, if it is still there with the answer that it had."""
    entry = store.entries.get(match.entry) if match else None
    return entry if match and entry and answer_hash(entry.answer) == match.answer else None


class Evidence:
    def __init__(self, store: Store, ledger: Ledger, profiles: Profiles, stats: Stats, background: Background) -> None:
        self._store, self._ledger, self._profiles = store, ledger, profiles
        self._stats, self._background = stats, background
        self.withdrawals: set[asyncio.Task[None]] = set()

    def compare(self, ticket: Ticket, fresh: str) -> None:
        """Completes an audit or a shadow hit, now that the model has answered."""
        role, ticket.role = ticket.role, None
        if not (entry := matched_entry(self._store, ticket.match)):
            return

        def conclude(outcome: str) -> None:
            self._stats.count(ticket.profile, ticket.model, f"{role}:{outcome}")
            if role == "audit":
                self._profiles.budget(entry.scope.shard, spending=True).record_audit(wrong=outcome == "disagree")
            if role == "audit" and outcome == "disagree":
                self._in_background(self._withdraw(entry))

        self._background.compare(entry.answer, fresh, conclude)

    async def feedback(self, request: FeedbackRequest) -> FeedbackReply:
        if not (ticket := self._ledger.ticket(request.request_id)):
            raise NotFoundError("no recent lookup has that request_id")
        source = "cached" if ticket.role == "served" else "generated"
        repeated = ticket.satisfied == request.satisfied
        if ticket.satisfied is not None:
            self._stats.count(ticket.profile, ticket.model, f"{source}:{_mood(ticket.satisfied)}", -1)
        self._stats.count(ticket.profile, ticket.model, f"{source}:{_mood(request.satisfied)}")
        ticket.satisfied = request.satisfied
        (ticket.leader or ticket).unwanted |= not request.satisfied
        match = ticket.match if ticket.role == "served" else (ticket.leader or ticket).generated
        if request.satisfied or not match or not (entry := matched_entry(self._store, match)):
            return FeedbackReply("noted")
        if entry.reviewed:
            if not repeated:
                await self._reject(entry, match.question)
            return FeedbackReply("flagged")
        if ticket.scope:
            self._ledger.distrust(ticket.scope, ticket.key)
        await self._withdraw(entry)
        return FeedbackReply("withdrawn")

    async def verdict(self, request: VerdictRequest) -> FeedbackReply:
        hit = await self._store.write(self._store.samples.take, request.request_id)
        if not hit or not (entry := self._store.entries.get(hit.entry)):
            raise NotFoundError("that sample has been judged, or has gone with its entry")
        ticket = self._ledger.ticket(request.request_id)
        self._stats.count(entry.profile, ticket.model if ticket else "", f"audit:{_OUTCOMES[request.correct]}")
        self._profiles.budget(entry.scope.shard, spending=True).record_audit(wrong=not request.correct)
        if request.correct:
            await self._add_phrasing(entry, hit.question)
            return FeedbackReply("noted")
        await self._reject(entry, hit.question)
        return FeedbackReply("flagged")

    def held_back(self, request_id: str) -> LookupReply | None:
        """The hit that an audit withheld, for when the model cannot answer."""
        if not (found := self._matched(request_id, "audit")):
            return None
        found.ticket.role = "served"
        return replies.hit(found.ticket, found.entry)

    def near_miss(self, request_id: str) -> Matched | None:
        """The entry that no veto, only too little confidence, kept from this lookup."""
        return self._matched(request_id, "near_miss")

    async def confirm(self, request_id: str) -> None:
        """Gives a near miss's question the answer that it nearly got."""
        if found := self.near_miss(request_id):
            await self._add_phrasing(found.entry, found.question)

    def _matched(self, request_id: str, role: str) -> Matched | None:
        ticket = self._ledger.ticket(request_id)
        if not (ticket and ticket.role == role and ticket.match and ticket.match.question):
            return None
        with suppress(UnavailableError):
            if entry := matched_entry(self._store, ticket.match):
                return Matched(ticket, ticket.match.question, entry)
        return None

    async def _add_phrasing(self, entry: Entry, question: str) -> None:
        """Gives `question` the entry's answer, for as long as the entry keeps it."""
        phrasing = msgspec.structs.replace(
            entry, question=question, key=digest(read(question).key.encode()), parent=entry.parent or entry.id, flags=0
        )
        match = Match(entry.id, answer_hash(entry.answer))

        def put_if_unchanged() -> None:
            existing = self._store.entries.get(phrasing.id)
            if matched_entry(self._store, match) and phrasing.key != entry.key and not (existing and existing.curated):
                self._store.entries.put([phrasing])

        await self._store.write(put_if_unchanged)
        self._background.wake()

    async def _reject(self, entry: Entry, question: str | None) -> None:
        """Flags the entry, and keeps its answer, under any phrasing, from the question that it was wrong for."""
        entries = self._store.entries

        def note(other: Entry) -> None:
            other.flags += other.key == entry.key
            if question and question not in other.rejected:
                other.rejected = [*other.rejected, question][-MOST_REJECTED:]

        def note_everywhere() -> None:
            with self._store.database.transaction():
                for entry_id in entries.sharing(entry.scope, answer_hash(entry.answer)) if question else [entry.id]:
                    entries.amend(entry_id, note)
            if entry.parent and not question:  # an exact hit on an added phrasing: the addition was the mistake
                entries.remove([entry.id], "withdrawn")
            self._store.database.sync()

        await self._store.write(note_everywhere)
        if entry.parent and not question and (parent := entries.get(entry.parent)):
            await self._reject(parent, entry.question)

    async def _withdraw(self, entry: Entry) -> None:
        await self._store.write(self._store.entries.withdraw, entry.scope, answer_hash(entry.answer))
        self._background.wake()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        async def quietly() -> None:
            with suppress(UnavailableError):
                await work

        task = asyncio.create_task(quietly())
        self.withdrawals.add(task)
        task.add_done_callback(self.withdrawals.discard)


def _mood(satisfied: bool) -> str:
    return "happy" if satisfied else "unhappy"
