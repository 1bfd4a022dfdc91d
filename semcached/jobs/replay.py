"""Replays past traffic through an engine, and counts what became of each request."""

import asyncio
import functools
import hashlib
import heapq
import math
import random
from collections import Counter, defaultdict
from typing import Any

import msgspec
from msgspec import Struct

from semcached.config import Config
from semcached.engine import Engine
from semcached.errors import InvalidError, TooLargeError
from semcached.jobs import bulk
from semcached.jobs.history import Asked
from semcached.jobs.matching import could_come_to_hit
from semcached.policy.admit import answer_refusal, question_bypass
from semcached.policy.read import read_under
from semcached.records import LONGEST_TTL, LookupReply, LookupRequest, StoreRequest

CLOSE_MATCH = 0.85  # the similarity from which an earlier question counts towards the ceiling
CURVE_POINTS = 40
LOOK_AHEAD = 128  # new questions; well within the vectors that the engine remembers
SAMPLED_SHARE = 5  # past the replay limit, one lookup is sampled for every five that were replayed


class Point(Struct):
    """The shares over the first so many requests."""

    requests: int
    ceiling: float
    served: float
    exact: float


class _Shares(Struct):
    """What became of one request. Each is 0 or 1 unless it was inferred from a sample."""

    exact: float = 0
    semantic: float = 0
    ceiling: float = 0


class _Known(Struct):
    """A question that the cache could answer until `expires`."""

    shares: _Shares  # of each repeat
    expires: float
    topic: str  # the question whose answer it gets


class Replay:
    """Only a question's first occurrence reaches the engine: its repeats fare alike until the answer expires."""

    def __init__(self, engine: Engine, config: Config, history: list[Asked], limit: int) -> None:
        self._engine, self._history, self._limit = engine, history, limit
        self._settings = {profile: config.settings(profile) for profile in {asked.profile for asked in history}}
        self._reasons: dict[int, str] = {}
        self._to_embed: dict[int, str] = {}  # by key
        self._keys = self._read(history)
        self.distinct = len({key for key in self._keys if key is not None})
        self._sample_rate = limit / SAMPLED_SHARE / max(self._most_lookups(history) - limit, 1)
        self._random = random.Random(0)
        self._known: dict[int, _Known] = {}
        self._stored: dict[str, _Known] = {}  # by entry id
        self._expiries: list[tuple[float, str]] = []
        self._sample: list[_Shares] = []
        self._inferred = _Shares()  # shared by every question that was not looked up, and filled in from the sample
        self._outcomes: list[tuple[_Shares, int]] = []
        self.replayed = 0
        self.never: Counter[str] = Counter()
        self._wordings: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by topic

    @property
    def sampled(self) -> int:
        return len(self._sample)

    async def run(self) -> None:
        """One request at a time, while another core embeds the questions that come next."""
        embedded, ahead = 0, self._look_ahead(0)
        with bulk.progress("Replaying", len(self._history)) as bar:
            for asked, key in zip(self._history, self._keys, strict=True):
                if key == embedded:  # keys are numbered in order of first occurrence
                    await ahead
                    embedded += LOOK_AHEAD
                    ahead = self._look_ahead(embedded)
                await self._take(asked, key)
                bar.update()
        await ahead

    def _look_ahead(self, first_key: int) -> asyncio.Future[object]:
        questions = [self._to_embed[key] for key in range(first_key, first_key + LOOK_AHEAD) if key in self._to_embed]
        matcher = self._engine.background.matcher
        return asyncio.get_running_loop().run_in_executor(None, lambda: matcher and matcher.vectors.of(questions))

    async def _take(self, asked: Asked, key: int | None) -> None:
        now = asked.time or 0
        if key is None:
            self._never(asked.bypass or "", asked.count)
            return
        known, repeats = self._known.get(key), asked.count
        if known is None or known.expires <= now:
            if self.replayed < self._limit:  # after that nothing is stored, so the sample meets the cache as it stood
                await self._expire(now)
            known, repeats = await self._first(asked, key, now), repeats - 1
        if known is None:
            self._never(self._reasons[key], repeats)
        else:
            self._known[key] = known
            self._outcomes.append((known.shares, repeats))
            self._wordings[known.topic][asked.question] += asked.count

    def most_asked(self) -> Counter[str]:
        """Questions that got one answer are counted together, under their commonest wording."""
        counts: Counter[str] = Counter()
        for wordings in self._wordings.values():
            counts[wordings.most_common(1)[0][0]] += wordings.total()
        return counts

    def curve(self) -> list[Point]:
        if self._sample:
            self._inferred.semantic = sum(shares.semantic for shares in self._sample) / self.sampled
            self._inferred.ceiling = sum(shares.ceiling for shares in self._sample) / self.sampled
        total = sum(count for _, count in self._outcomes)
        points, requests, ceiling, semantic, exact = [], 0, 0.0, 0.0, 0.0
        for shares, count in self._outcomes:
            requests += count
            ceiling += shares.ceiling * count
            semantic += shares.semantic * count
            exact += shares.exact * count
            if count and requests * CURVE_POINTS // total > (requests - count) * CURVE_POINTS // total:
                points.append(Point(requests, *(round(n / requests, 4) for n in (ceiling, exact + semantic, exact))))
        return points

    def _read(self, history: list[Asked]) -> list[int | None]:
        """A number for each distinct scope and normal form. Marks what is never cacheable, and gives it None."""
        numbers: dict[bytes, int] = {}
        read = functools.cache(read_under)
        bypass = functools.cache(question_bypass)
        keys: list[int | None] = []
        for asked in history:
            reading = None if asked.bypass else read(self._settings[asked.profile], asked.question)
            asked.bypass = asked.bypass or (reading and bypass(reading))
            if reading is None or asked.bypass:
                keys.append(None)
            else:
                scope = (asked.profile, asked.kb_version, asked.context, reading.key, reading.rest)
                keys.append(key := numbers.setdefault(hashlib.sha256(_canonical(scope)).digest(), len(numbers)))
                if key < self._limit and not reading.payload:
                    self._to_embed.setdefault(key, reading.text)
        return keys

    def _most_lookups(self, history: list[Asked]) -> int:
        """A question is new again each time that its answer expires."""
        expires: dict[int, float] = {}
        lookups = 0
        for asked, key in zip(history, self._keys, strict=True):
            if key is not None and expires.get(key, -math.inf) <= (asked.time or 0):
                expires[key] = (asked.time or 0) + self._settings[asked.profile].ttl
                lookups += 1
        return lookups

    async def _first(self, asked: Asked, key: int, now: float) -> _Known | None:
        """None if the question misses and its answer may not be stored."""
        replaying, expires = self.replayed < self._limit, now + self._settings[asked.profile].ttl
        shares, found = self._inferred, None
        if replaying or self._random.random() < self._sample_rate:
            found = await self._lookup(asked)
            close = found.hit or ((found.similarity or 0) >= CLOSE_MATCH and could_come_to_hit(found))
            shares = _Shares(found.status == "exact", found.status == "semantic", close)
            self.replayed += replaying
            self._sample += [] if replaying else [shares]
        if found and found.id in self._stored and found.hit:
            self._outcomes.append((shares, 1))
            entry = self._stored[found.id]
            return _Known(shares, entry.expires if replaying else expires, entry.topic)

        known = _Known(_Shares(exact=1, ceiling=1), expires, asked.question)
        refusal = found.code if found and found.status == "bypass" else None
        if asked.answer is not None:
            refusal = refusal or answer_refusal(asked.question, asked.answer)
        if refusal:
            self._reasons[key] = refusal
            self._never(refusal, 1)
            return None
        if replaying:
            await self._store(asked, known)
        self._outcomes.append((shares, 1))
        return known

    async def _lookup(self, asked: Asked) -> LookupReply:
        await self._engine.settle()
        try:
            return await self._engine.lookup(LookupRequest(**_question(asked)))
        except (InvalidError, TooLargeError) as error:
            return LookupReply("bypass", "", str(error), error.code)

    async def _store(self, asked: Asked, known: _Known) -> None:
        # Stand-in answers all disagree, so nothing is learnt from them. Built of few sentences, they embed at no cost.
        part, page = divmod(self.replayed, 100)
        answer = asked.answer or f"See part {part + 1000}. See page {page + 100}."
        reply = await self._engine.store(StoreRequest(**_question(asked), answer=answer, ttl=LONGEST_TTL))
        if reply.id:
            self._stored[reply.id] = known
            heapq.heappush(self._expiries, (known.expires, reply.id))

    async def _expire(self, now: float) -> None:
        """The engine runs on the real clock, so the history's time is applied by removing entries."""
        storage = self._engine.storage
        while self._expiries and self._expiries[0][0] <= now:
            await storage.write(storage.entries.remove, [int(heapq.heappop(self._expiries)[1], 16)], "expired")

    def _never(self, reason: str, count: int) -> None:
        self.never[reason] += count
        self._outcomes.append((_Shares(), count))


def _question(asked: Asked) -> dict[str, Any]:
    return {name: getattr(asked, name) for name in ("question", "profile", "kb_version", "context")}


_canonical = msgspec.json.Encoder(order="sorted").encode
