"""The order of the steps in a lookup and in a store."""

import asyncio
import random
import time
from collections.abc import Sequence

from semcached.config import Config, Settings
from semcached.errors import InvalidError, SemcachedError, TooLargeError, UnavailableError
from semcached.policy.admit import answer_refusal, remembered_bypass
from semcached.policy.read import read_under
from semcached.policy.verify import Verdict
from semcached.records import (
    LONGEST_ANSWER,
    LONGEST_QUESTION,
    Context,
    Health,
    LookupReply,
    LookupRequest,
    Question,
    StoreReply,
    StoreRequest,
)
from semcached.runtime import replies
from semcached.runtime.background import Background
from semcached.runtime.draft import Draft, entry_of
from semcached.runtime.evidence import Evidence, matched_entry
from semcached.runtime.ledger import Ledger, Match, Prompt, Ticket
from semcached.runtime.profiles import Profiles
from semcached.runtime.recorder import Recorder
from semcached.runtime.search import Search, unmatched
from semcached.store.entry import Entry, Scope, answer_hash, check_nesting, context_hash, digest, scope_of
from semcached.store.opened import Store

LONG_TEXT = 20_000  # characters; longer ones are read off the event loop


class Engine:
    """Used from one event loop, which it never blocks on the encoder or on a write."""

    def __init__(self, config: Config, store: Store) -> None:
        self.storage = store
        self.profiles = Profiles(config, store)
        self.ledger = Ledger(store.database.load("epoch", int) or 0)
        self.recorder = Recorder(config, store, self.profiles)
        self.background = Background(config, store, self.profiles)
        self.evidence = Evidence(store, self.ledger, self.profiles, self.recorder.stats, self.background)
        self.settings = self.profiles.settings

    async def lookup(
        self, request: LookupRequest, *, shared: Sequence[Context | None] = (), shadow: bool = False
    ) -> LookupReply:
        """`shared` are further contexts, whose curated entries come first. With `shadow`, a hit is only noted."""
        started = time.perf_counter()
        ticket = self.ledger.open(request, self.storage.clock.now())
        try:
            reply = await self._look_up(request, ticket, shared, shadow)
        except UnavailableError as error:
            reply = replies.miss(ticket, "store_error", str(error))
        self.recorder.lookup(request, ticket, reply, started)
        return reply

    def bypass(self, request: LookupRequest, code: str) -> LookupReply:
        """In place of a lookup, for a request that the proxy knows cannot be cached."""
        ticket = self.ledger.open(request, self.storage.clock.now())
        reply = replies.bypass(ticket, code)
        self.recorder.lookup(request, ticket, reply, time.perf_counter())
        return reply

    async def _look_up(
        self, request: LookupRequest, ticket: Ticket, shared: Sequence[Context | None], shadow: bool
    ) -> LookupReply:
        settings = self.settings(request.profile)

        # 1. Admit, by what the caller says.
        if code := _forbidden(request, settings):
            return replies.bypass(ticket, code)

        # 2. Read the prompt.
        prompt = await self._read(request, settings)
        bound = [scope_of(*prompt.scope[:2], context_hash(context, prompt.reading.rest)) for context in shared]
        ticket.scope, ticket.key, ticket.shared = prompt.scope, prompt.key, bound
        created_after = -1.0 if request.max_age is None else ticket.opened - request.max_age

        # 3. Exact. What is stored was admitted or reviewed, so a hit needs no detection.
        entry = None if request.refresh else self._find_exact(prompt, bound, created_after)
        if entry:
            ticket.match = Match(entry.id, answer_hash(entry.answer))
            reply = replies.hit(ticket, entry)
        elif code := remembered_bypass(prompt.reading):
            return replies.bypass(ticket, code)
        else:
            # 4 and 5. Embed, search and verify.
            verdict = await self._find_similar(request, prompt, bound, created_after, settings)
            ticket.match = _match_of(verdict, prompt)
            entry = matched_entry(self.storage, ticket.match) if verdict.served else None  # a flush may have won
            reply = replies.hit(ticket, entry, verdict) if entry else replies.unverified(ticket, verdict)
            ticket.role = "near_miss" if verdict.near_miss else None

        # 6. Serve, unless this is one of the hits that are checked against the model.
        if request.probe:
            return reply
        if entry and shadow:
            ticket.role, reply = "shadow", replies.withheld(reply, f"shadow_{reply.status}")
        elif entry and reply.status == "semantic" and not entry.reviewed and random.random() < settings.audit_rate:
            ticket.role, reply = "audit", replies.withheld(reply, "audit")
        elif entry:
            ticket.role = "served"
        if entry and ticket.role != "audit":
            self.recorder.hit(request, ticket, entry)
        if ticket.role != "served":
            self.ledger.await_answer(request, prompt, ticket)
        return reply

    async def _read(self, request: Question, settings: Settings) -> Prompt:
        if len(request.question) > LONGEST_QUESTION:
            raise TooLargeError(f"a question may have {LONGEST_QUESTION:,} characters at most")
        if len(request.question) > LONG_TEXT:
            return await asyncio.to_thread(self._prompt, request, settings)
        return self._prompt(request, settings)

    def _prompt(self, request: Question, settings: Settings) -> Prompt:
        reading = read_under(settings, request.question)
        if not reading.key:
            raise InvalidError("the question is empty")
        version = request.kb_version or self.profiles.current_version(request.profile)
        scope = scope_of(request.profile, version, context_hash(request.context, reading.rest))
        return Prompt(reading, digest(reading.key.encode()), scope)

    def _find_exact(self, prompt: Prompt, bound: list[Scope], created_after: float) -> Entry | None:
        """Reviewed if possible, and then the newest."""
        best = None
        for scope in (*bound, prompt.scope):
            entry = self.storage.entries.find(scope, prompt.key)
            if not entry or entry.created < created_after or not (entry.curated or scope == prompt.scope):
                continue
            if not best or (entry.reviewed, entry.created) > (best.reviewed, best.created):
                best = entry
        return best

    async def _find_similar(
        self, request: LookupRequest, prompt: Prompt, bound: list[Scope], created_after: float, settings: Settings
    ) -> Verdict:
        if request.refresh:
            return unmatched("refresh", "the caller asked for a fresh answer")
        if prompt.reading.payload:
            return unmatched("fingerprint", "this is a payload, and no stored one has the same content")
        if not settings.semantic:
            return unmatched("semantic_off", "no exact match, and the semantic layer is switched off")
        if self.ledger.distrusts(prompt):
            return unmatched("withdrawn", "someone was unhappy with the last answer to this question")
        if not (matcher := self.background.matcher):
            health = self.health()
            return unmatched(
                "model_loading" if health.status == "starting" else "model_unavailable", str(health.detail)
            )
        max_risk = self.profiles.budget(prompt.scope.shard).max_risk(settings.max_wrong_rate)
        calibrated = self.profiles.calibration(request.profile) is not None
        return await matcher.match(
            Search(
                prompt.reading.text, prompt.scope, bound, created_after, max_risk, settings.min_similarity, calibrated
            )
        )

    async def store(self, request: StoreRequest) -> StoreReply:
        return (await self._write([await self._draft(request)]))[0]

    async def store_many(self, requests: Sequence[StoreRequest]) -> list[StoreReply]:
        """One bad entry is refused by itself, and does not fail the rest."""
        drafts = []
        for request in requests:
            try:
                drafts.append(await self._draft(request))
            except SemcachedError as error:
                drafts.append(Draft(request, refusal=f"{error.code}: {error}"))
            await asyncio.sleep(0)
        return await self._write(drafts)

    async def _draft(self, request: StoreRequest) -> Draft:
        if len(request.answer) > LONGEST_ANSWER:
            raise TooLargeError(f"an answer may have {LONGEST_ANSWER:,} characters at most")
        check_nesting(request.extra)
        settings = self.settings(request.profile)

        # 1. Admit, by what the caller says and then by the text.
        if code := _forbidden(request, settings) or ("uncertain" if request.uncertain else None):
            return Draft(request, refusal=code)
        prompt = await self._read(request, settings)
        long = len(request.question) + len(request.answer) > LONG_TEXT
        if code := await asyncio.to_thread(_detected, request, prompt) if long else _detected(request, prompt):
            return Draft(request, refusal=code)

        # 2. Complete the lookup that this answers.
        latest = self.ledger.answered(request, prompt)
        ticket = self.ledger.ticket(request.request_id or "") or (None if request.reviewed else latest)
        if ticket and ticket.unwanted and not request.reviewed:
            return Draft(request, refusal="withdrawn")
        if ticket and ticket.role in ("audit", "shadow") and (ticket.scope, ticket.key) == (prompt.scope, prompt.key):
            would_have_hit = ticket.role == "shadow"
            self.evidence.compare(ticket, request.answer)
            if would_have_hit:
                return Draft(request, refusal="shadow")  # a live cache would never have seen this answer
        return Draft(request, entry_of(request, prompt, settings, self.storage.clock.now()), ticket)

    async def _write(self, drafts: list[Draft]) -> list[StoreReply]:
        # 3. Refuse what a flush has overtaken. No await until the write is queued, or another could slip in.
        for draft in drafts:
            request_id = draft.ticket.id if draft.ticket else draft.request.request_id
            if draft.entry and request_id and self.ledger.is_stale(request_id, draft.entry):
                draft.entry, draft.refusal = None, "stale"

        # 4. Write. Embedding and indexing follow in the background.
        results = await self.storage.put([draft.entry or draft.refusal for draft in drafts])
        self.background.wake()
        for draft, result in zip(drafts, results, strict=True):
            self.recorder.store(draft, result)
        return results

    def health(self) -> Health:
        self.background.start()
        health = self.background.health()
        health.pending += len(self.evidence.withdrawals)
        return health

    async def settle(self) -> None:
        """Waits until everything stored can be found by meaning."""
        while (health := self.health()).status == "starting" or health.pending:
            if health.status == "degraded":
                raise UnavailableError(health.detail)
            await asyncio.sleep(0.02 if health.pending > 100 else 0.002)


def _forbidden(request: Question, settings: Settings) -> str | None:
    if not settings.enabled:
        return "disabled"
    if request.personal:
        return "personal"
    if request.used_tools:
        return "used_tools"
    return "earlier_turns" if request.turn > 1 else None


def _detected(request: StoreRequest, prompt: Prompt) -> str | None:
    if request.reviewed:
        return None if request.answer.strip() else "empty_answer"
    return remembered_bypass(prompt.reading) or answer_refusal(prompt.reading.text, request.answer)


def _match_of(verdict: Verdict, prompt: Prompt) -> Match | None:
    if not (found := verdict.candidate) or not (verdict.served or verdict.near_miss):
        return None
    return Match(found.id, answer_hash(found.answer), found.similarity, verdict.risk, prompt.reading.text)
