"""Recent semantic hits, kept for `review`. A sample goes when its entry does."""

from collections import deque
from typing import NamedTuple

from semcached.store.clock import Clock
from semcached.store.database import Database

MOST_SAMPLES = 2000
SAMPLE_LIFE = 7 * 86400


class SampledHit(NamedTuple):
    request_id: str
    entry: int
    asked: float
    question: str
    similarity: float
    risk: float


class Samples:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._db, self._clock = database, clock
        self._unwritten: deque[tuple[SampledHit, int]] = deque(maxlen=MOST_SAMPLES)

    def add(self, hit: SampledHit, answer: int) -> None:
        self._unwritten.append((hit, answer))

    def write(self) -> None:
        oldest = self._clock.now() - SAMPLE_LIFE
        if not self._unwritten and not self._db.value("SELECT asked < ? FROM samples LIMIT 1", oldest):
            return
        hits = [self._unwritten.popleft() for _ in range(len(self._unwritten))]
        with self._db.transaction():
            self._db.for_each(
                "REPLACE INTO samples SELECT ?1, ?2, ?3, ?4, ?5, ?6 FROM catalog WHERE id = ?2 AND answer = ?7",
                [(*hit, answer) for hit, answer in hits],
            )
            too_old = "asked < ? OR rowid <= (SELECT max(rowid) FROM samples) - ?"
            self._db.rows(f"DELETE FROM samples WHERE {too_old}", oldest, MOST_SAMPLES)

    def draw(self, profile: str | None, limit: int) -> list[SampledHit]:
        """At random, with each pair of question and entry at most once."""
        self.write()
        query = (
            "SELECT samples.* FROM samples JOIN catalog ON catalog.id = entry JOIN scopes ON scopes.id = scope "
            "WHERE coalesce(profile = ?, 1) GROUP BY entry, question ORDER BY random() LIMIT ?"
        )
        return [SampledHit(*row) for row in self._db.rows(query, profile, limit)]

    def take(self, request_id: str) -> SampledHit | None:
        """Removes a sample, and its repeats."""
        self.write()
        with self._db.transaction():
            for row in self._db.rows("SELECT * FROM samples WHERE request_id = ?", request_id):
                hit = SampledHit(*row)
                self._db.rows("DELETE FROM samples WHERE entry = ? AND question = ?", hit.entry, hit.question)
                return hit
        return None
