"""Each entry's vector and verifier's notes, and the queue of entries that still lack them."""

import os
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from semcached.store.database import Database, id_list
from semcached.store.entry import Entry, answer_hash

Vector = NDArray[np.float32]
SAME_ENCODER = 0.995  # least cosine between two runs of the probe sentence


class Stage(IntEnum):
    """The queue is a column of the catalog, so it takes no memory and outlasts a crash."""

    DONE = 0
    EMBED = 1
    STUDY = 2
    PARKED = 3  # exact only, under the present encoder and settings


class Provenance(msgspec.Struct):
    """What made the stored vectors and notes."""

    encoder: str
    probe: list[float]
    notes_version: int
    token: int  # seeds the index files' checksums, so that files made for other vectors fail theirs


class Meaning(NamedTuple):
    id: int
    entry: Entry
    vector: Vector
    notes: bytes | None


def _vectors(stored: list[bytes]) -> Vector:
    """One a row."""
    return np.frombuffer(b"".join(stored), np.float16).astype(np.float32).reshape(len(stored) or 1, -1)


class Meanings:
    def __init__(self, database: Database) -> None:
        self._db = database

    def adopt(self, encoder: str, probe: Vector, notes_version: int) -> int:
        """Queues for redoing whatever another encoder or verifier made. Returns the vectors' token."""
        old = self._db.load("provenance", Provenance)
        new = Provenance(encoder, probe.tolist(), notes_version, int.from_bytes(os.urandom(4)))
        if not old or old.encoder != encoder or len(old.probe) != len(probe) or probe @ old.probe < SAME_ENCODER:
            with self._db.transaction():
                self._db.rows("UPDATE catalog SET stage = ? WHERE id IN (SELECT id FROM meanings)", Stage.EMBED)
                self._db.rows("DELETE FROM meanings")
                self._db.save({"provenance": new})
            return new.token
        if old.notes_version != notes_version:
            with self._db.transaction():
                self._db.rows("UPDATE catalog SET stage = ? WHERE id IN (SELECT id FROM meanings)", Stage.STUDY)
                self._db.rows("UPDATE meanings SET notes = NULL")
                self._db.save({"provenance": msgspec.structs.replace(old, notes_version=notes_version)})
        return old.token

    def unpark(self) -> None:
        with self._db.transaction():
            self._db.rows("UPDATE catalog SET stage = ? WHERE stage > 0 AND stage = ?", Stage.EMBED, Stage.PARKED)

    def backlog(self) -> tuple[int, int]:
        """How many entries have no vector yet, and how many have a vector but no notes."""
        count = "(SELECT count(*) FROM catalog WHERE stage > 0 AND stage = ?)"
        unembedded, unstudied = self._db.rows(f"SELECT {count}, {count}", Stage.EMBED, Stage.STUDY)[0]
        return unembedded, unstudied

    def waiting(self, stage: Stage, limit: int) -> dict[int, Entry | None]:
        query = (
            "SELECT id, value FROM catalog LEFT JOIN Cache ON key = +id AND raw = 1 "
            "WHERE stage > 0 AND stage = ? LIMIT ?"
        )
        return {entry_id: Entry.from_bytes(stored) for entry_id, stored in self._db.rows(query, stage, limit)}

    def park(self, ids: Iterable[int]) -> None:
        self._db.for_each("UPDATE catalog SET stage = ? WHERE id = ?", [(Stage.PARKED, entry_id) for entry_id in ids])

    def set_vectors(self, vectors: dict[int, Vector]) -> None:
        with self._db.transaction():
            for entry_id, vector in vectors.items():
                if self._db.rows("UPDATE catalog SET stage = ? WHERE id = ? RETURNING 1", Stage.STUDY, entry_id):
                    self._db.rows("REPLACE INTO meanings VALUES (?, ?, NULL)", entry_id, vector.astype("<f2").tobytes())

    def set_notes(self, studied: Iterable[tuple[Entry, bytes]]) -> None:
        """Drops notes on an answer that was replaced while they were being made."""
        finish = "UPDATE catalog SET stage = ? WHERE id = ? AND stage = ? AND answer = ? RETURNING 1"
        with self._db.transaction():
            for entry, notes in studied:
                if self._db.rows(finish, Stage.DONE, entry.id, Stage.STUDY, answer_hash(entry.answer)):
                    self._db.rows("UPDATE meanings SET notes = ? WHERE id = ?", notes, entry.id)

    def fetch(self, ids: Sequence[int]) -> list[Meaning]:
        rows = self._db.rows(
            "SELECT meanings.id, Cache.value, vector, notes FROM json_each(?) AS wanted "
            "CROSS JOIN meanings ON meanings.id = wanted.value "
            "CROSS JOIN Cache ON Cache.key = +meanings.id AND raw = 1",
            id_list(ids),
        )
        return [
            Meaning(entry_id, entry, vector, notes)
            for (entry_id, stored, _, notes), vector in zip(rows, _vectors([row[2] for row in rows]), strict=False)
            if (entry := Entry.from_bytes(stored))
        ]

    def vectors(self, ids: Iterable[int]) -> list[tuple[int, int, Vector]]:
        """Id, scope and vector, for those of `ids` that have one."""
        query = (
            "SELECT id, scope, vector FROM meanings JOIN catalog USING (id) "
            "WHERE id IN (SELECT value FROM json_each(?))"
        )
        rows = self._db.rows(query, id_list(ids))  # converted one by one, so that a damaged one spoils no other
        return [(entry_id, scope, _vectors([vector])[0]) for entry_id, scope, vector in rows]

    def having_vectors(self, ids: Iterable[int]) -> list[int]:
        return self._db.column("SELECT id FROM meanings WHERE id IN (SELECT value FROM json_each(?))", id_list(ids))

    def scope_size(self, scope: int, *, curated: bool = False) -> int:
        return int(self._db.value(f"SELECT {'curated' if curated else 'entries'} FROM scopes WHERE id = ?", scope) or 0)

    def ids_in_scope(self, scope: int, *, curated: bool = False) -> NDArray[np.uint64]:
        return self._ids(f"scope = ? {'AND curated' if curated else ''}", scope)

    def ids_in_shard(self, shard: int) -> NDArray[np.uint64]:
        """Of the entries that the shard's index may hold."""
        return self._ids("scope IN (SELECT id FROM scopes WHERE shard = ?)", shard)

    def shards(self) -> list[int]:
        """Largest first."""
        return self._db.column("SELECT shard FROM scopes GROUP BY shard ORDER BY sum(entries) DESC")

    def _ids(self, where: str, value: int) -> NDArray[np.uint64]:
        joined = self._db.value(f"SELECT group_concat(id) FROM catalog WHERE {where}", value)
        return np.fromstring(joined or "", np.uint64, sep=",")
