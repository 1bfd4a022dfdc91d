"""The semantic steps of a lookup (embed, search, verify), on worker threads."""

import asyncio
import logging
import os
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

from semcached.config import Config
from semcached.encoder.embed import Encoder
from semcached.errors import UnavailableError
from semcached.policy.verify import NEIGHBOURS, Neighbour, Verdict, Verifier
from semcached.runtime.search import Search, unmatched
from semcached.store.meanings import Meaning, Vector
from semcached.store.opened import Store
from semcached.store.shards import RebuildingError, Shards

log = logging.getLogger(__name__)
WORKERS = min(2, os.cpu_count() or 1)
MOST_WAITING = 64
REMEMBERED_VECTORS = 2048


class Matcher:
    """Constructing one loads the encoder, which takes seconds, and minutes the first time."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store, self._deadline = store, config.lookup_deadline
        self.encoder = Encoder.load(config.model, config.model_dir, config.encoder_threads)
        self.verifier = Verifier(self.encoder.embed, self.encoder.name)
        self.verifier.study("Is it ready?", "Yes.")  # loads the language data, which the first lookup must not wait for
        self._calibrated_verifier: Verifier | None = None
        self._workers = ThreadPoolExecutor(WORKERS, "lookup")
        self._waiting = threading.BoundedSemaphore(MOST_WAITING)
        self._vectors: OrderedDict[str, Vector] = OrderedDict()
        self.busy = 0
        self.shards = self.open_shards()

    def open_shards(self) -> Shards:
        meanings, probe = self._store.meanings, self.encoder.probe
        token = meanings.adopt(self.encoder.name, probe, Verifier.notes_version)
        shards = Shards(self._store.directory, meanings, len(probe), token)
        self._store.entries.on_removed = shards.changed
        return shards

    async def match(self, search: Search) -> Verdict:
        if not self._waiting.acquire(blocking=False):
            return unmatched("overloaded", f"{MOST_WAITING} semantic lookups are already waiting")
        job = self._workers.submit(self._match, search)
        job.add_done_callback(lambda _: self._waiting.release())
        self.busy += 1
        try:
            async with asyncio.timeout(self._deadline):
                return await asyncio.wrap_future(job)
        except TimeoutError:
            return unmatched("deadline", f"the encoder did not answer within {self._deadline:g} s")
        except UnavailableError:
            raise
        except Exception:  # whatever is in doubt misses
            log.exception("a semantic lookup failed")
            return unmatched("internal_error", "the semantic lookup failed; the daemon's log has the cause")
        finally:
            self.busy -= 1

    def remembered_vector(self, question: str) -> Vector | None:
        """From a recent lookup, so that the store that follows a miss need not embed again."""
        return self._vectors.get(question)

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)
        self.shards.save(everything=True)

    def _match(self, search: Search) -> Verdict:
        vector = self._vectors.get(search.question)
        if vector is None:
            if not self.encoder.can_read(search.question):
                return unmatched("fingerprint", "the encoder cannot read all of it, so only the same text hits")
            vector = self._vectors[search.question] = self.encoder.embed([search.question])[0]
            if len(self._vectors) > REMEMBERED_VECTORS:
                self._vectors.popitem(last=False)
        try:
            neighbours = self._neighbours(search, vector)
        except RebuildingError:
            return unmatched("index_rebuilding", "this shard's index is being rebuilt")
        return self._verifier(search.calibrated).verify(
            search.question, vector, neighbours, max_risk=search.max_risk, min_similarity=search.min_similarity
        )

    def _neighbours(self, search: Search, vector: Vector) -> list[Neighbour]:
        found = self.shards.nearest(search.scope, vector, NEIGHBOURS, curated=False)
        for scope in search.shared:
            found += self.shards.nearest(scope, vector, NEIGHBOURS, curated=True)
        now = self._store.clock.now()
        live = [one for one in found if one.entry.expires > now and one.entry.created >= search.created_after]
        neighbours = sorted((_neighbour(one, vector) for one in live), key=lambda one: -one.similarity)
        return neighbours[:NEIGHBOURS]

    def _verifier(self, calibrated: bool) -> Verifier:
        if not calibrated:
            return self.verifier
        if not self._calibrated_verifier:
            self._calibrated_verifier = Verifier(self.encoder.embed, self.encoder.name, calibrated=True)
        return self._calibrated_verifier


def _neighbour(found: Meaning, asked: Vector) -> Neighbour:
    entry = found.entry
    return Neighbour(
        id=entry.id,
        question=entry.question,
        answer=entry.answer,
        reviewed=entry.reviewed,
        similarity=min(1.0, float(found.vector @ asked)),
        vector=found.vector,
        notes=found.notes,
        rejected=tuple(entry.rejected),
    )
