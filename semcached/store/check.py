"""Checks that the database's tables agree with each other."""

from collections.abc import Iterator

from semcached.store.database import Database
from semcached.store.entries import Entries
from semcached.store.entry import Entry, answer_hash, public_id
from semcached.store.meanings import Stage

_STRAYS = {
    "Cache": "key NOT IN (SELECT id FROM catalog)",
    "meanings": "id NOT IN (SELECT id FROM catalog)",
    "sources": "id NOT IN (SELECT id FROM catalog)",
    "samples": "entry NOT IN (SELECT id FROM catalog)",
    "catalog": f"stage = {Stage.STUDY} AND id NOT IN (SELECT id FROM meanings)",
}
_COUNTS = "(SELECT count(*), total(reviewed), total(curated) FROM catalog WHERE scope = scopes.id)"


def problems(database: Database, entries: Entries, *, repair: bool) -> Iterator[str]:
    """A repair removes what is damaged. If SQLite itself finds damage, it sets the whole database aside."""
    if (verdict := database.value("PRAGMA quick_check(1)")) != "ok":
        database.damaged |= repair
        yield f"the database is damaged: {' '.join(verdict.split())}"
        return
    for entry_id in _damaged_entries(database):
        yield f"entry {public_id(entry_id)} is damaged"
        if repair:
            entries.remove([entry_id], "damaged")
    for table, condition in _STRAYS.items():
        if count := database.value(f"SELECT count(*) FROM {table} WHERE {condition}"):
            yield f"{count} rows of {table} belong to no whole entry"
            if repair:
                database.for_each(f"DELETE FROM {table} WHERE {condition}", [()])
    if count := database.value(f"SELECT count(*) FROM scopes WHERE (entries, reviewed, curated) != {_COUNTS}"):
        yield f"{count} scopes miscount their entries"
        if repair:
            database.for_each(f"UPDATE scopes SET (entries, reviewed, curated) = {_COUNTS}", [()])


def _damaged_entries(database: Database) -> Iterator[int]:
    query = (
        "SELECT id, scope, answer, value FROM catalog LEFT JOIN Cache ON key = +id AND raw = 1 "
        "WHERE id > ? ORDER BY id LIMIT 100"
    )
    entry_id = -1
    while rows := database.rows(query, entry_id):
        for entry_id, scope, answer, stored in rows:
            entry = Entry.from_bytes(stored)
            if not entry or (entry.id, entry.scope.id, answer_hash(entry.answer)) != (entry_id, scope, answer):
                yield entry_id
