"""Brings the cache in line with a file of questions."""

import asyncio
import time
from collections.abc import Callable

import msgspec
from msgspec import Struct

from semcached.client import Client
from semcached.errors import InvalidError, ModelError, TooLargeError
from semcached.jobs import bulk
from semcached.jobs.faq import Faq, Form, Item, distinct, normal_form, settings_of
from semcached.jobs.files import Document, Remark
from semcached.jobs.generate import UNTRIED, GenerationError, Generator, Model, UnfinishedError, open_generator
from semcached.jobs.matching import passed_vetoes
from semcached.records import Context, EntryView, LookupReply, StatsReply, StoreReply, StoreRequest

PASSING_TROUBLES = frozenset({"disk_full", "cache_full", "too_many_shards", "stale"})
NO_MODEL = "no answer, and no model to write one; give --upstream or --command"


class Target(Struct, kw_only=True):
    """Where entries go, and what they are marked with."""

    profile: str
    kb_version: str | None = None
    context: Context | None = None
    origin: str
    sources: list[str] = []
    ttl: float | None = None
    renew_within: float | None = None  # seconds; None is half of a generated answer's life
    phrasings: int = 0
    withdraw: bool = True


class Summary(Struct, kw_only=True):
    profile: str
    kb_version: str
    stored: int = 0
    new: int = 0
    renewed: int = 0
    replaced: int = 0
    generated: int = 0
    phrasings: int = 0
    withdrawn: int = 0
    skipped: list[Remark] = []  # nothing needed doing
    refused: list[Remark] = []  # must not be cached
    failed: list[Remark] = []  # could not be read or generated; another run may do better
    notes: list[Remark] = []
    warnings: list[str] = []


def warm(client: Client, items: list[Item], document: Document, target: Target, model: Model) -> Summary:
    if not model.available and not any(item.answer for item in items):
        raise InvalidError(f"line {items[0].line}: {NO_MODEL}")
    if target.phrasings and not model.available:
        raise InvalidError("--phrasings needs --upstream or --command")
    state = client.profile(target.profile)
    version, form = target.kb_version or state.kb_version, normal_form(settings_of(state))
    renew_within = (target.ttl or state.settings["ttl"]) / 2 if target.renew_within is None else target.renew_within
    target = msgspec.structs.replace(target, kb_version=version, renew_within=renew_within)
    model = model.within(target.profile, version)
    faq = distinct(items, document, form)
    summary = Summary(
        profile=target.profile,
        kb_version=version,
        skipped=faq.repeats,
        refused=faq.conflicts,
        failed=list(faq.problems),
        notes=faq.notes,
    )
    run, evicted = _Run(client, target, summary), _evicted(client.stats())
    client.health()  # a private daemon starts loading its encoder now, while entries are stored

    run.store_written([item for item in faq.items.values() if item.answer])
    if target.withdraw:
        run.withdraw(faq, form, has_answers=any(item.answer for item in items))
    bare = [item for item in faq.items.values() if not item.answer]
    if not model.available:
        summary.failed += [Remark(item.line, NO_MODEL) for item in bare]
    elif bare or target.phrasings:
        run.settle()
        asyncio.run(run.generate(model, bare))
    run.settle()

    if version != state.kb_version:
        summary.notes.append(Remark(0, f"the current kb_version is {state.kb_version!r}; see `semcached switch`"))
    stats = client.stats()
    summary.warnings = stats.warnings
    if (evicted := _evicted(stats) - evicted) > 0:
        summary.warnings.append(f"{evicted:,} entries were evicted meanwhile, perhaps this file's; raise size_limit")
    for remarks in (summary.skipped, summary.refused, summary.failed, summary.notes):
        remarks.sort()
    return summary


def _evicted(stats: StatsReply) -> int:
    return stats.removed.get("evicted", 0) + stats.removed.get("evicted_reviewed", 0)


class _Run:
    def __init__(self, client: Client, target: Target, summary: Summary) -> None:
        self._client, self._target, self._summary = client, target, summary
        self._lines: dict[str, int] = {}  # the entries that stand for the file's lines, by id

    def settle(self) -> None:
        try:
            bulk.settle(self._client)
        except ModelError as error:
            if (remark := Remark(0, f"only exact hits are served for now: {error}")) not in self._summary.failed:
                self._summary.failed.append(remark)

    def store_written(self, items: list[Item]) -> None:
        waiting = iter(items)
        with bulk.progress("Storing", len(items)) as bar:
            for batch in bulk.batches(self._request(item, item.answer, reviewed=True) for item in items):
                for reply in self._client.store_many(batch):
                    self._count(next(waiting), reply)
                bar.update(len(batch))

    def withdraw(self, faq: Faq, form: Callable[[str], Form], *, has_answers: bool) -> None:
        """Removes what this file stored before and no longer says, under whichever model it was bound to."""

        # An entry keeps its question without any template, so only keys can be compared.
        said = {(normal.key, item.answer) for normal, item in faq.items.items()}

        def outdated(entry: EntryView) -> bool:
            if entry.parent or entry.id in self._lines:
                return False
            return (form(entry.question).key, entry.answer if entry.reviewed else "") not in said

        stale = list(filter(outdated, self._own_entries()))
        if stale and faq.problems:
            cause = "some of its lines could not be read"
        elif not has_answers and any(entry.reviewed for entry in stale):
            cause = "it had answers before and now has none; `semcached flush --source` removes them"
        else:
            for ids in bulk.batches(entry.id for entry in stale):
                self._client.flush(ids=ids)
            self._summary.withdrawn = len(stale)
            return
        self._summary.notes.append(Remark(0, f"kept {len(stale)} entries that the file seems to lack, as {cause}"))

    async def generate(self, model: Model, items: list[Item]) -> None:
        async with open_generator(model) as generator:
            with bulk.progress("Generating", len(items)) as bar:

                async def answer(item: Item) -> None:
                    await self._answer(generator, item)
                    bar.update()

                untried = await generator.for_each(items, answer)
            self._summary.failed += [Remark(item.line, UNTRIED) for item in untried]
            if self._target.phrasings:
                self.settle()
                await self._add_phrasings(generator)

    async def _answer(self, generator: Generator, item: Item) -> None:
        """Each answer is stored as it arrives, so an interrupted run resumes by finding it."""
        found = await self._probe(item.question)
        if found.status == "bypass":
            self._summary.refused.append(Remark(item.line, found.reason))
            return
        lasting = (found.expires_in or 0) > (self._target.renew_within or 0)
        curated = found.reviewed or found.origin  # the proxy serves no other entry from a shared context
        if found.id and curated and (lasting or (found.reviewed and found.status == "exact")):
            self._summary.skipped.append(Remark(item.line, "already hits"))
            self._lines.setdefault(found.id, item.line)
            return
        try:
            made = await generator.answer(item.question)
        except GenerationError as error:
            remarks = self._summary.refused if isinstance(error, UnfinishedError) else self._summary.failed
            remarks.append(Remark(item.line, str(error)))
            return
        request = self._request(item, made.text, reviewed=False)
        request.tokens, request.latency_ms, request.request_id = made.tokens, made.latency_ms, found.request_id
        try:
            reply = await asyncio.to_thread(self._client.call, "/v1/store", request, StoreReply)
        except (InvalidError, TooLargeError) as error:
            reply = StoreReply(stored=False, reason=str(error))
        self._summary.generated += reply.stored
        self._count(item, reply)

    async def _add_phrasings(self, generator: Generator) -> None:
        """One question for each answer that has no phrasings yet, or whose phrasings are about to expire."""
        entries, soon = self._own_entries(), time.time() + (self._target.renew_within or 0)
        covered = {entry.parent for entry in entries if entry.expires > soon}
        originals = {entry.answer: entry for entry in reversed(entries) if entry.id in self._lines and not entry.parent}
        lacking = [entry for entry in originals.values() if entry.id not in covered]
        with bulk.progress("Rephrasing", len(lacking)) as bar:

            async def rephrase(entry: EntryView) -> None:
                try:
                    for phrasing in await generator.rephrase(entry.question, self._target.phrasings):
                        await self._add_phrasing(entry, phrasing)
                except GenerationError as error:
                    self._summary.notes.append(Remark(self._lines[entry.id], f"no further phrasings: {error}"))
                bar.update()

            await generator.for_each(lacking, rephrase)

    async def _add_phrasing(self, entry: EntryView, phrasing: str) -> None:
        """A phrasing becomes an exact hit, so it must lie nearest to its own original and pass the vetoes."""
        found = await self._probe(phrasing)
        if found.status == "exact" and (found.reviewed or found.id in self._lines):
            return
        if found.answer == entry.answer or (not found.hit and found.nearest == entry.question and passed_vetoes(found)):
            child = msgspec.structs.replace(entry, question=phrasing, parent=entry.id, reviewed=False, hits=0, flags=0)
            self._summary.phrasings += sum(reply.stored for reply in bulk.import_entries(self._client, [child]))
        else:
            note = f"dropped the phrasing {phrasing[:80]!r}, which may mean something else"
            self._summary.notes.append(Remark(self._lines[entry.id], note))

    async def _probe(self, question: str) -> LookupReply:
        scope = {name: getattr(self._target, name) for name in ("profile", "kb_version", "context")}
        return await asyncio.to_thread(self._client.lookup, question, probe=True, **scope)

    def _own_entries(self) -> list[EntryView]:
        target = self._target
        return list(self._client.entries(profile=target.profile, kb_version=target.kb_version, origin=target.origin))

    def _request(self, item: Item, answer: str, *, reviewed: bool) -> StoreRequest:
        return StoreRequest(
            question=item.question,
            answer=answer,
            reviewed=reviewed,
            profile=self._target.profile,
            kb_version=self._target.kb_version,
            context=self._target.context,
            origin=item.origin or self._target.origin,
            sources=list(dict.fromkeys(self._target.sources + item.sources)),
            ttl=item.ttl or self._target.ttl,
        )

    def _count(self, item: Item, reply: StoreReply) -> None:
        summary = self._summary
        if not (reply.stored and reply.id):
            remarks = summary.failed if reply.reason in PASSING_TROUBLES else summary.refused
            remarks.append(Remark(item.line, reply.reason or "refused"))
            return
        self._lines[reply.id] = item.line
        summary.stored += 1
        change = reply.change or "new"
        setattr(summary, change, getattr(summary, change) + 1)
