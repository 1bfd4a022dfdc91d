"""What operators do to the cache: flush, list, import, switch, sample, check and read its statistics."""

import asyncio
from contextlib import suppress

import msgspec

from semcached import records
from semcached.config import Config
from semcached.engine import Engine
from semcached.errors import InvalidError, UnavailableError
from semcached.policy.read import read
from semcached.records import EntryView, Selection
from semcached.runtime import alerts
from semcached.store import check
from semcached.store.entries import BATCH
from semcached.store.entry import Entry, check_nesting, digest, public_id

LARGEST_PAGE = 4 * 2**20  # characters
_AS_STORED = set(Entry.__struct_fields__) & set(EntryView.__struct_fields__) - {"parent"}


class Admin:
    def __init__(self, config: Config, engine: Engine) -> None:
        self._config, self._engine, self._store = config, engine, engine.storage

    async def flush(self, request: records.FlushRequest) -> records.FlushReply:
        narrowed = any(getattr(request, name) is not None for name in Selection.__struct_fields__)
        if request.all == narrowed:
            raise InvalidError("give any of profile, kb_version, source and id, or else all")
        store = self._store
        self._engine.ledger.invalidate(request)
        ids = await store.write(store.entries.select, request)
        await self._save_epoch()
        # A commit costs a page for each scattered row, so a large flush takes larger steps, of up to 0.1 s.
        removed, step = 0, min(max(BATCH, len(ids) // 100), 10 * BATCH)
        for start in range(0, len(ids), step):
            removed += await store.write(store.entries.remove, ids[start : start + step], "flushed")
        await store.write(store.database.sync)
        if not self._engine.background.matcher:  # which would otherwise bring the indexes in line
            await store.write(lambda: store.directory.keep_only_indexes_of(store.meanings.shards()))
        self._engine.background.wake()
        return records.FlushReply(removed)

    async def profile(self, request: records.ProfileRequest) -> records.ProfileReply:
        name, profiles = request.profile, self._engine.profiles
        if request.kb_version not in (None, profiles.current_version(name)):
            # An answer under way for the old version would otherwise be stored under the new one.
            self._engine.ledger.invalidate(Selection(profile=name))
            await profiles.change(request)
            await self._save_epoch()
        else:
            await profiles.change(request)
        settings = msgspec.structs.asdict(profiles.settings(name))
        return records.ProfileReply(name, profiles.current_version(name), self._store.entries.versions(name), settings)

    async def entries(self, request: records.ListRequest) -> records.ListReply:
        with suppress(UnavailableError):
            await self._store.write(self._store.entries.write_recency)
        return await asyncio.to_thread(self._page, request)

    async def import_entries(self, request: records.ImportRequest) -> records.StoreManyReply:
        results = await self._store.put(await asyncio.to_thread(lambda: list(map(self._imported, request.entries))))
        hits = {reply.id: view.hits for reply, view in zip(results, request.entries, strict=True) if reply.id}
        await self._store.write(self._store.entries.raise_hits, hits)
        self._engine.background.wake()
        return records.StoreManyReply(results)

    async def samples(self, request: records.SamplesRequest) -> records.SamplesReply:
        hits = await self._store.write(self._store.samples.draw, request.profile, request.limit)
        return records.SamplesReply(
            [
                records.Sample(
                    request_id=hit.request_id,
                    profile=entry.profile,
                    question=hit.question,
                    nearest=entry.question,
                    answer=entry.answer,
                    reviewed=entry.reviewed,
                    similarity=hit.similarity,
                    confidence=1 - hit.risk,
                )
                for hit in hits
                if (entry := self._store.entries.get(hit.entry))
            ]
        )

    async def check(self, request: records.CheckRequest) -> records.CheckReply:
        return await asyncio.to_thread(self._check, request.repair)

    async def stats(self) -> records.StatsReply:
        stats, profiles, entries = self._engine.recorder.stats, self._engine.profiles, self._store.entries
        totals, curated = await asyncio.to_thread(lambda: (entries.totals(), entries.curated_scopes()))
        by_profile = stats.by_profile()
        warnings = [*alerts.about_collapse(stats), *alerts.about_reach(stats, curated)]
        for name, traffic in by_profile.items():
            warnings += alerts.about_traffic(name, traffic, profiles.settings(name).max_wrong_rate)
        if lost := entries.removed["evicted_reviewed"]:
            warnings.append(f"{lost} reviewed entries were evicted for lack of room; raise size_limit and warm again")
        if self._store.database.read_only:
            warnings.append("the disk is full or read-only: hits are served, but nothing can be stored or flushed")
        return records.StatsReply(
            **msgspec.structs.asdict(stats.total()),
            **totals,
            since=stats.since,
            data_dir=str(self._config.data_dir),
            encoder=self._config.model,
            health=self._engine.background.health(),
            removed=dict(entries.removed),
            profiles=by_profile,
            models=stats.by_model(),
            settings=msgspec.structs.asdict(profiles.common) | {"size_limit": self._config.size_limit},
            profile_settings={name: self._differences(name) for name in profiles.special},
            warnings=warnings,
        )

    def _differences(self, profile: str) -> dict[str, object]:
        profiles = self._engine.profiles
        own = msgspec.structs.asdict(profiles.settings(profile))
        differences = {name: value for name, value in own.items() if value != getattr(profiles.common, name)}
        return differences | {"kb_version": profiles.current_version(profile)}

    async def _save_epoch(self) -> None:
        await self._store.write(self._store.database.save, {"epoch": self._engine.ledger.epoch})

    def _page(self, request: records.ListRequest) -> records.ListReply:
        rows, views, size = self._store.entries.page(request), [], 0
        for entry_id, hits in rows:
            if entry := self._store.entries.get(entry_id):
                views.append(_view(entry, hits))
                size += len(entry.question) + len(entry.answer)
            if (size > LARGEST_PAGE or entry_id == rows[-1][0]) and not request.most_asked:
                more = size > LARGEST_PAGE or len(rows) == request.limit
                return records.ListReply(views, public_id(entry_id) if more else None)
        return records.ListReply(views)

    def _imported(self, view: EntryView) -> Entry | str:
        settings, now = self._engine.settings(view.profile), self._store.clock.now()
        if not settings.enabled:
            return "disabled"
        if view.expires <= now:
            return "expired"
        if len(view.question) > records.LONGEST_QUESTION or len(view.answer) > records.LONGEST_ANSWER:
            return "too_large"
        check_nesting(view.extra)
        reading = read(view.question, volatile_fields=settings.volatile_fields)
        if not (reading.key and view.answer.strip()):
            return "empty_answer" if reading.key else "empty_question"
        return Entry(
            **{name: getattr(view, name) for name in _AS_STORED},
            context=bytes.fromhex(view.context_hash),
            key=digest(reading.key.encode()),
            payload=reading.payload,
            parent=int(view.parent, 16) if view.parent else None,
        )

    def _check(self, repair: bool) -> records.CheckReply:
        problems = list(check.problems(self._store.database, self._store.entries, repair=repair))
        if (matcher := self._engine.background.matcher) and not self._store.database.damaged:
            problems += matcher.shards.problems(repair=repair)
        return records.CheckReply(self._store.entries.totals()["entries"], problems, repair and bool(problems))


def _view(entry: Entry, hits: int) -> EntryView:
    return EntryView(
        **{name: getattr(entry, name) for name in _AS_STORED},
        id=public_id(entry.id),
        hits=hits,
        context_hash=entry.context.hex(),
        parent=None if entry.parent is None else public_id(entry.parent),
    )
