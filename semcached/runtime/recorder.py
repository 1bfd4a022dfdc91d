"""Everything that traffic leaves behind: counts, recency, samples, spent budget and log lines."""

import asyncio
import time

from semcached import stats
from semcached.config import Config
from semcached.records import LookupReply, LookupRequest, StoreReply
from semcached.runtime.draft import Draft
from semcached.runtime.ledger import Match, Ticket, model_of
from semcached.runtime.profiles import Profiles
from semcached.runtime.request_log import LONGEST_LOGGED_QUESTION, Line, RequestLog
from semcached.store.entry import Entry, answer_hash
from semcached.store.opened import Store
from semcached.store.samples import SampledHit


class Recorder:
    """A lookup is recorded on the event loop's next turn, by when its reply has gone."""

    def __init__(self, config: Config, store: Store, profiles: Profiles) -> None:
        self._store, self._profiles, self._soon = store, profiles, asyncio.get_running_loop().call_soon
        saved = store.database.load("stats", stats.Saved) or stats.Saved(since=time.time())
        self.stats = stats.Stats(saved)
        store.entries.removed.update(saved.removed)
        self._log = RequestLog() if config.log_requests else None
        self._log_questions = config.log_questions

    def hit(self, request: LookupRequest, ticket: Ticket, entry: Entry) -> None:
        """A hit that was served or, in shadow mode, would have been."""
        self._soon(self._count_hit, request, ticket, entry)

    def lookup(self, request: LookupRequest, ticket: Ticket, reply: LookupReply, started: float) -> None:
        if not request.probe:
            self._soon(self._count_lookup, request, ticket, reply, (time.perf_counter() - started) * 1000)

    def store(self, draft: Draft, reply: StoreReply) -> None:
        request, entry, ticket = draft.request, draft.entry, draft.ticket
        model = model_of(request)
        self.stats.count(
            request.profile, model, f"refused:{reply.reason.partition(':')[0]}" if reply.reason else "stored"
        )
        if request.latency_ms:
            self.stats.time(request.profile, model, "generation", request.latency_ms)
        if reply.stored and entry and ticket:
            ticket.generated = Match(entry.id, answer_hash(entry.answer))

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _count_hit(self, request: LookupRequest, ticket: Ticket, entry: Entry) -> None:
        assert ticket.match
        match = ticket.match
        self._store.entries.touch(match.entry)
        self.stats.note_hit(request.question, match.answer)
        if ticket.role == "served":
            self.stats.count_saving(ticket.profile, ticket.model, entry.tokens, entry.latency_ms, match.risk)
        if match.question is not None:
            self._profiles.budget(entry.scope.shard, spending=True).record_hit(match.risk)
            sample = SampledHit(ticket.id, match.entry, ticket.opened, match.question, match.similarity, match.risk)
            self._store.samples.add(sample, match.answer)

    def _count_lookup(self, request: LookupRequest, ticket: Ticket, reply: LookupReply, milliseconds: float) -> None:
        for scope in (ticket.scope, *ticket.shared) if ticket.scope else ():
            self.stats.note_scope(scope.id, scope.profile, scope.kb_version, ticket.model)
        self.stats.count_lookup(ticket.profile, ticket.model, reply, milliseconds)
        if self._log:
            outcome = reply.status, reply.code, reply.similarity, round(milliseconds, 3), reply.tokens or 0
            question = request.question[:LONGEST_LOGGED_QUESTION] if self._log_questions else None
            self._log.add(Line(time.time(), ticket.id, ticket.profile, *outcome, question))
