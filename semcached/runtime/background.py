"""The background thread: loads the encoder, then embeds, studies and indexes what is stored."""

from __future__ import annotations

import asyncio
import gc
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from semcached.config import Config
from semcached.errors import SemcachedError, UnavailableError
from semcached.policy.admit import answer_refusal, question_bypass
from semcached.policy.read import read
from semcached.records import Health
from semcached.runtime.profiles import Profiles
from semcached.store.meanings import Stage
from semcached.store.opened import Store

if TYPE_CHECKING:
    from semcached.runtime.matcher import Matcher

log = logging.getLogger(__name__)
EMBED_BATCH = 64  # the encoder sorts them by length, so more at once means less padding
STUDY_BATCH = 32
STUDY_SLICE = 0.02  # seconds
MOST_COMPARISONS = 256
LONGEST_YIELD = 0.1  # seconds; even under constant traffic some work gets done
RETRY_LOADING = 60


class Background:
    def __init__(self, config: Config, store: Store, profiles: Profiles) -> None:
        self._config, self._store, self._profiles = config, store, profiles
        self._thread = threading.Thread(target=self._run, name="background", daemon=True)
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._comparisons: deque[tuple[str, str, Callable[[str], object]]] = deque()
        self._failure: str | None = None
        self._indexes_ready = False
        self.matcher: Matcher | None = None
        self._generations = 0

    def start(self) -> None:
        """Idempotent. A command that never needs the encoder never calls it."""
        if self._thread.ident is None and self._profiles.matches_by_meaning():
            self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    @contextmanager
    def generating(self) -> Iterator[None]:
        """While the upstream model works, background work takes a quarter of its usual time."""
        self._generations += 1
        try:
            yield
        finally:
            self._generations -= 1

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.ident is not None:
            self._thread.join(10)  # a download may be under way, and is not worth waiting for
        if self.matcher:
            self.matcher.close()

    def status(self) -> str:
        if not self._profiles.matches_by_meaning():
            return "serving; the semantic layer is switched off"
        return self._failure or ("serving" if self._indexes_ready else "serving exact hits while the model loads")

    def health(self) -> Health:
        if not self._profiles.matches_by_meaning():
            return Health("ok", 0, 0)
        unindexed = unstudied = 0
        with suppress(UnavailableError):
            unindexed, unstudied = self._store.meanings.backlog()
        unindexed += self.matcher.shards.backlog() if self.matcher else 0  # second: work moves on to it
        counts = unindexed + unstudied + len(self._comparisons), unindexed
        if self._failure:
            return Health("degraded", *counts, self._failure)
        return Health("ok", *counts) if self._indexes_ready else Health("starting", *counts, "loading the model")

    def compare(self, served: str, fresh: str, report: Callable[[str], object]) -> None:
        """Calls `report`, on the event loop, with whether the two answers agree."""
        loop = asyncio.get_running_loop()
        if served == fresh:
            report("agree")
        elif self.matcher and len(self._comparisons) < MOST_COMPARISONS:
            self._comparisons.append((served, fresh, lambda outcome: loop.call_soon_threadsafe(report, outcome)))
            self.wake()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                worked = self._work(self.matcher) if self.matcher else self._load()
                self._failure = None
                if not worked:
                    self._wake.wait(1)
            except Exception as error:
                if self._failure != str(error):
                    log.error("background work failed: %s", error, exc_info=not isinstance(error, SemcachedError))
                self._failure = str(error)
                self._stopping.wait(1 if self.matcher else RETRY_LOADING)

    def _load(self) -> bool:
        from semcached.runtime.matcher import Matcher  # a second's import, which exact hits must not wait for

        # The first use compiles the patterns, which would stall the event loop for a tenth of a second.
        question_bypass(read('Why is order 12: "x" late'))
        answer_refusal("Why?", "Because.")
        with suppress(UnavailableError):
            self._store.meanings.unpark()
        self.matcher = Matcher(self._config, self._store)
        gc.freeze()  # all that has loaded is here to stay, so spare the collector from walking it
        return True

    def _work(self, matcher: Matcher) -> bool:
        matcher.shards.save()
        if matcher.shards.sync_some():
            return True
        self._indexes_ready = True
        self._yield_to_lookups(matcher)
        started, cpu_started = time.monotonic(), time.thread_time()
        worked = self._compare(matcher) or self._embed(matcher) or self._study(matcher)
        if worked and self._generations:
            self._stopping.wait(3 * (time.monotonic() - started))
        elif worked and (waited := time.monotonic() - started - 1.5 * (time.thread_time() - cpu_started)) > 0:
            # The scheduler made us wait, so something else wants the processor. Lowering this
            # thread's priority instead would let it be paused while it holds the GIL.
            self._stopping.wait(min(waited, LONGEST_YIELD))
        return worked

    def _yield_to_lookups(self, matcher: Matcher) -> None:
        deadline = time.monotonic() + LONGEST_YIELD
        while matcher.busy and time.monotonic() < deadline:
            time.sleep(0.004)

    def _compare(self, matcher: Matcher) -> bool:
        if not self._comparisons:
            return False
        served, fresh, report = self._comparisons[0]
        try:
            report(matcher.verifier.compare_answers(served, fresh))
        finally:
            self._comparisons.popleft()
        return True

    def _embed(self, matcher: Matcher) -> bool:
        if not (waiting := self._store.meanings.waiting(Stage.EMBED, EMBED_BATCH)):
            return False
        wanted = {
            entry_id: entry
            for entry_id, entry in waiting.items()
            if entry and self._profiles.matches_by_meaning(entry.profile)
            if matcher.encoder.count_tokens(entry.question)
        }
        vectors = dict(zip(wanted, matcher.vectors.of([entry.question for entry in wanted.values()]), strict=True))
        with self._store.database.transaction():
            self._store.meanings.park(waiting.keys() - wanted.keys())
            self._store.meanings.set_vectors(vectors)
        for entry_id, entry in wanted.items():
            matcher.shards.changed(entry.scope.shard, [entry_id])
        return True

    def _study(self, matcher: Matcher) -> bool:
        if not (waiting := self._store.meanings.waiting(Stage.STUDY, STUDY_BATCH)):
            return False
        studied, deadline = [], time.monotonic() + STUDY_SLICE
        for entry_id, entry in waiting.items():
            try:
                if entry:
                    studied.append((entry, matcher.verifier.study(entry.question, entry.answer)))
                else:
                    self._store.entries.remove([entry_id], "damaged")
            except Exception:
                self._store.meanings.park([entry_id])  # or one bad entry would block all behind it
                raise
            if matcher.busy or time.monotonic() > deadline:
                break
        self._store.meanings.set_notes(studied)
        return True
