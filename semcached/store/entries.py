"""The exact layer: entries under TTL and LRU. It is the truth that the indexes follow."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from semcached.records import ListRequest, Selection, StoreReply
from semcached.store.clock import Clock
from semcached.store.database import Database, id_list
from semcached.store.entry import Entry, Scope, answer_hash, public_id
from semcached.store.meanings import Stage

BATCH = 100  # entries removed in one transaction, so that no writer waits long
FREE_SPACE_FLOOR = 32 * 2**20  # kept free so that a flush can still be written

_UPSERT = f"""
INSERT INTO catalog VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?) ON CONFLICT DO UPDATE SET
    answer = excluded.answer, reviewed = excluded.reviewed, curated = excluded.curated, flagged = excluded.flagged,
    origin = excluded.origin, parent = excluded.parent, expires = excluded.expires, used = excluded.used,
    stage = CASE WHEN stage = {Stage.DONE} AND answer != excluded.answer AND excluded.stage != {Stage.DONE}
        THEN {Stage.STUDY} ELSE stage END
"""
_CONDITIONS = {
    "profile": "scope IN (SELECT id FROM scopes WHERE profile = ?)",
    "kb_version": "scope IN (SELECT id FROM scopes WHERE kb_version = ?)",
    "source": "id IN (SELECT id FROM sources WHERE source = ?)",
    "origin": "origin = ?",
    "reviewed": "reviewed = ?",
    "flagged": "flagged = ?",
}


class Entries:
    def __init__(self, database: Database, clock: Clock, *, size_limit: int, max_shards: int) -> None:
        self._db, self._clock, self._size_limit, self._max_shards = database, clock, size_limit, max_shards
        self._touched: dict[int, int] = {}
        self.removed: Counter[str] = Counter()
        self.on_removed: Callable[[int, Sequence[int]], None] = lambda shard, ids: None

    def get(self, entry_id: int) -> Entry | None:
        entry = Entry.from_bytes(self._db.get(entry_id))
        return entry if entry and entry.expires > self._clock.now() else None

    def find(self, scope: Scope, key: bytes) -> Entry | None:
        entry = self.get(scope.entry_id(key))
        return entry if entry and entry.key == key and entry.scope == scope else None

    def touch(self, entry_id: int) -> None:
        self._touched[entry_id] = self._touched.get(entry_id, 0) + 1

    def write_recency(self) -> None:
        touched, self._touched = self._touched, {}
        now, items = self._clock.now(), list(touched.items())
        for start in range(0, len(items), BATCH):
            rows = [(now, hits, entry_id) for entry_id, hits in items[start : start + BATCH]]
            self._db.for_each("UPDATE catalog SET used = ?, hits = hits + ? WHERE id = ?", rows)

    def put(self, entries: Sequence[Entry]) -> list[StoreReply]:
        if self._db.bytes_free() < FREE_SPACE_FLOOR:
            return [StoreReply(stored=False, reason="disk_full") for _ in entries]
        with self._db.transaction():
            replies = [self._put(entry) for entry in entries]
        if not self.evict():
            return replies
        return [
            reply if not reply.stored or self._db.get(entry.id) else StoreReply(stored=False, reason="cache_full")
            for entry, reply in zip(entries, replies, strict=True)
        ]

    def amend(self, entry_id: int, change: Callable[[Entry], None]) -> None:
        """Edits what is known about an entry; its question, answer and expiry must stay."""
        with self._db.transaction():
            if entry := self.get(entry_id):
                change(entry)
                self._db.set(entry_id, entry.to_bytes())
                self._db.rows("UPDATE catalog SET flagged = ? WHERE id = ?", entry.flags > 0, entry_id)

    def remove(self, ids: Sequence[int], cause: str) -> int:
        """Also removes the phrasings that verdicts added to these entries."""
        with self._db.transaction():
            found = self._db.rows(
                "SELECT catalog.id, shard FROM catalog JOIN scopes ON scopes.id = scope WHERE catalog.id IN "
                "(SELECT value FROM json_each(?1) UNION "
                "SELECT id FROM catalog WHERE parent IN (SELECT value FROM json_each(?1)))",
                id_list(ids),
            )
            self._db.for_each("DELETE FROM catalog WHERE id = ?", [(entry_id,) for entry_id, _ in found])
        for entry_id, shard in found:
            self.on_removed(shard, [entry_id])
        self.removed[cause] += len(found)
        return len(found)

    def sharing(self, scope: Scope, answer: int) -> list[int]:
        return self._db.column("SELECT id FROM catalog WHERE scope = ? AND answer = ?", scope.id, answer)

    def withdraw(self, scope: Scope, answer: int) -> int:
        """Removes a generated answer, under every phrasing that has it."""
        query = "SELECT id FROM catalog WHERE scope = ? AND answer = ? AND NOT reviewed"
        removed = self.remove(self._db.column(query, scope.id, answer), "withdrawn")
        self._db.sync()
        return removed

    def expire(self) -> int:
        """Removes one batch."""
        ids = self._db.column("SELECT id FROM catalog WHERE expires <= ? LIMIT ?", self._clock.now(), BATCH)
        return self.remove(ids, "expired") if ids else 0

    def evict(self) -> int:
        """Makes room, a few batches at a time: expired entries first, then the least recently used, reviewed last."""
        removed = 0
        while removed < 20 * BATCH and (excess := self._db.bytes_used() - self._size_limit) > 0:
            self.write_recency()
            count = min(BATCH, 1 + excess // 2**14)
            oldest = "SELECT id FROM catalog WHERE reviewed = ? ORDER BY used LIMIT ?"
            batch = (
                self.expire()
                or self.remove(self._db.column(oldest, False, count), "evicted")
                or self.remove(self._db.column(oldest, True, count), "evicted_reviewed")
            )
            if not batch:
                break
            removed += batch
        return removed

    def select(self, selection: Selection) -> list[int]:
        where, values = _where(selection)
        return self._db.column(f"SELECT id FROM catalog WHERE {where}", *values)

    def page(self, request: ListRequest) -> list[tuple[int, int]]:
        """Ids, with their hits."""
        where, values = _where(request)
        if not request.most_asked and self._db.value(
            f"SELECT 1 FROM catalog WHERE {where} LIMIT 1 OFFSET ?", *values, 20 * request.limit
        ):
            where = where.replace("scope IN", "+scope IN").replace("origin =", "+origin =")  # walk, don't re-sort
        order = "hits DESC, id" if request.most_asked else "id"
        query = f"SELECT id, hits FROM catalog WHERE {where} AND id > ? AND +expires > ? ORDER BY {order} LIMIT ?"
        after = int(request.after, 16) if request.after else -1
        return self._db.rows(query, *values, after, self._clock.now(), request.limit)

    def raise_hits(self, hits: dict[str, int]) -> None:
        rows = [(count, int(entry_id, 16)) for entry_id, count in hits.items()]
        self._db.for_each("UPDATE catalog SET hits = max(hits, ?) WHERE id = ?", rows)

    def totals(self) -> dict[str, Any]:
        query = "SELECT total(entries), total(reviewed), count(DISTINCT shard) FROM scopes"
        totals = dict(zip(("entries", "reviewed_entries", "shards"), map(int, self._db.rows(query)[0]), strict=True))
        flagged = self._db.value("SELECT count(*) FROM catalog WHERE flagged")
        return totals | {"flagged_entries": flagged, "bytes_used": self._db.bytes_used()}

    def versions(self, profile: str) -> dict[str, int]:
        return dict(self._db.rows("SELECT kb_version, sum(entries) FROM scopes WHERE profile = ? GROUP BY 1", profile))

    def curated_scopes(self) -> list[tuple[int, str, str, int]]:
        return self._db.rows("SELECT id, profile, kb_version, curated FROM scopes WHERE curated")

    def _put(self, entry: Entry) -> StoreReply:
        entry_id, scope, old = entry.id, entry.scope, self.get(entry.id)
        if reason := self._refusal(entry, old):
            return StoreReply(stored=False, reason=reason)
        renewed = old is not None and old.answer == entry.answer
        if old and renewed:
            entry.flags, entry.rejected = max(entry.flags, old.flags), entry.rejected or old.rejected
        if old and not (renewed and old.sources == entry.sources):
            self.remove(self._db.column("SELECT id FROM catalog WHERE parent = ?", entry_id), "withdrawn")
        self._db.set(entry_id, entry.to_bytes())
        self._db.rows("INSERT OR IGNORE INTO scopes VALUES (?, ?, ?, ?, 0, 0, 0)", scope.id, scope.shard, *scope[:2])
        facts = answer_hash(entry.answer), entry.reviewed, entry.curated, entry.flags > 0, entry.origin, entry.parent
        stage = Stage.DONE if entry.payload else Stage.EMBED
        self._db.rows(_UPSERT, entry_id, scope.id, *facts, entry.expires, self._clock.now(), stage)
        self._db.rows("DELETE FROM sources WHERE id = ?", entry_id)
        for source in set(entry.sources):
            self._db.rows("INSERT INTO sources VALUES (?, ?)", entry_id, source)
        return StoreReply(
            stored=True, id=public_id(entry_id), change="renewed" if renewed else "replaced" if old else "new"
        )

    def _refusal(self, entry: Entry, old: Entry | None) -> str | None:
        if old and old.reviewed and not entry.reviewed:
            return "reviewed_entry_exists"
        if old or self._db.value("SELECT 1 FROM scopes WHERE shard = ? LIMIT 1", entry.scope.shard):
            return None
        full = self._db.value("SELECT count(*) FROM scopes") >= self._max_shards  # a quick upper bound
        if full and self._db.value("SELECT count(DISTINCT shard) FROM scopes") >= self._max_shards:
            return "too_many_shards"
        return None


def _where(selection: Selection) -> tuple[str, list[object]]:
    given = {sql: value for name, sql in _CONDITIONS.items() if (value := getattr(selection, name, None)) is not None}
    if selection.id is not None or selection.ids is not None:
        ids = [*(selection.ids or ()), *filter(None, [selection.id])]
        given["id IN (SELECT value FROM json_each(?))"] = id_list(int(entry_id, 16) for entry_id in ids)
    return " AND ".join(given) or "1", list(given.values())
