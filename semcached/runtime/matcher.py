"""The semantic steps of a lookup (embed, search, verify), on worker threads."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from semcached.config import Config
from semcached.encoder.embed import BATCH, Encoder
from semcached.errors import UnavailableError
from semcached.policy.vectors import Vector, VectorCache
from semcached.policy.verify import NEIGHBOURS, NO_NEIGHBOURS, Neighbour, Verdict, Verifier
from semcached.runtime.search import Search, unmatched
from semcached.runtime.workers import Workers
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
        # Of recent questions, so that the store that follows a miss need not embed again.
        self.vectors = VectorCache(self.encoder.embed, REMEMBERED_VECTORS)
        self.verifier = Verifier(self.encoder.embed, self.encoder.name)
        self.verifier.study("Is it ready?", "Yes.")  # loads the language data, which the first lookup must not wait for
        self._workers = Workers(self._match_all, threads=WORKERS, batch=BATCH)
        self.shards = self.open_shards()

    def open_shards(self) -> Shards:
        meanings, probe = self._store.meanings, self.encoder.probe
        token = meanings.adopt(self.encoder.name, probe, Verifier.notes_version)
        shards = Shards(self._store.directory, meanings, len(probe), token)
        self._store.entries.on_removed = shards.changed
        return shards

    @property
    def busy(self) -> bool:
        return self._workers.unfinished > 0

    async def match(self, search: Search) -> Verdict:
        try:
            if not (tokens := self.encoder.count_tokens(search.question)):
                return unmatched("fingerprint", "the encoder cannot read all of it, so only the same text hits")
            if not any(self._store.meanings.scope_size(scope.id, curated=only) for scope, only in search.places):
                return NO_NEIGHBOURS
            if self._workers.unfinished >= MOST_WAITING:
                return unmatched("overloaded", f"{MOST_WAITING} semantic lookups are already waiting")
            return await self._workers.run(search, tokens, self._deadline)
        except TimeoutError:
            return unmatched("deadline", f"the encoder did not answer within {self._deadline:g} s")
        except RebuildingError:
            return unmatched("index_rebuilding", "this shard's index is being rebuilt")
        except UnavailableError:
            raise
        except Exception:  # whatever is in doubt misses
            log.exception("a semantic lookup failed")
            return unmatched("internal_error", "the semantic lookup failed; the daemon's log has the cause")

    def close(self) -> None:
        self._workers.close()
        self.shards.save(everything=True)

    def _match_all(self, searches: list[Search]) -> Iterator[Verdict | Exception]:
        if len(searches) > 1:
            with suppress(Exception):  # a search that it concerns meets it again below, and fails alone
                self.vectors.of([search.question for search in searches])
        for search in searches:
            try:
                yield self._match(search)
            except Exception as error:
                yield error

    def _match(self, search: Search) -> Verdict:
        vector = self.vectors.of([search.question])[0]
        return self.verifier.verify(
            search.question,
            vector,
            self._neighbours(search, vector),
            max_risk=search.max_risk,
            min_similarity=search.min_similarity,
            calibrated=search.calibrated,
        )

    def _neighbours(self, search: Search, vector: Vector) -> list[Neighbour]:
        now = self._store.clock.now()
        live = [
            found
            for scope, only_curated in search.places
            for found in self.shards.nearest(scope, vector, NEIGHBOURS, curated=only_curated)
            if found.entry.expires > now and found.entry.created >= search.created_after
        ]
        if not live:
            return []
        similarities = np.minimum(np.array([found.vector for found in live]) @ vector, 1).tolist()
        neighbours = [
            Neighbour(number, entry.question, entry.answer, entry.reviewed, similarity, stored, notes, entry.rejected)
            for (number, entry, stored, notes), similarity in zip(live, similarities, strict=True)
        ]
        return sorted(neighbours, key=lambda neighbour: -neighbour.similarity)[:NEIGHBOURS]
