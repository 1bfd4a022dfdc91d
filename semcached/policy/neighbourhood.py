"""The stored entries nearest to a question, and which of their answers agree."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from semcached.policy import notes
from semcached.policy.answers import contradict, tailored
from semcached.policy.differences import Difference, compare
from semcached.policy.vectors import Vector, unit
from semcached.policy.wording.terms import Text, read

AGREEMENT_SOFTNESS = 0.025
NEARNESS_SCALE = 0.05


class Neighbour(msgspec.Struct):
    """A live stored entry of the same scope."""

    id: int
    question: str
    answer: str
    reviewed: bool
    similarity: float
    vector: Vector  # of its question
    notes: bytes | None  # from Verifier.study; None until background work gets to it
    rejected: tuple[str, ...] = ()  # questions for which a person said that this answer is wrong


@lru_cache(maxsize=3000)
def read_question(question: str) -> Text:
    return read(question)


@lru_cache(maxsize=256)
def _hasty_notes(question: str, answer: str) -> notes.Notes:
    return notes.take_notes(read_question(question), answer, None)


class Neighbourhood:
    """Works each thing out when first asked. Entries are named by their index, nearest first."""

    def __init__(self, question: Text, vector: Vector, entries: Sequence[Neighbour], answers_agree_at: float) -> None:
        self.question, self.vector, self.entries = question, vector, entries
        self.keys = notes.content_keys(question)
        self.similarity = np.array([entry.similarity for entry in entries], np.float32)
        self.notes = [
            notes.decode(entry.notes) if entry.notes else _hasty_notes(entry.question, entry.answer[:300])
            for entry in entries
        ]
        self._answers_agree_at = answers_agree_at
        self._differences: dict[int, Difference] = {}
        self._agreements: dict[int, Vector] = {}

    def text(self, index: int) -> Text:
        return read_question(self.entries[index].question)

    def difference(self, index: int) -> Difference:
        if index not in self._differences:
            self._differences[index] = compare(self.question, self.text(index))
        return self._differences[index]

    @cached_property
    def nearness(self) -> Vector:
        weights: Vector = np.exp((self.similarity - self.similarity.max()) / NEARNESS_SCALE)
        return weights / weights.sum()

    @cached_property
    def answer_similarity(self) -> Vector:
        size = len(self.vector)
        packed = b"".join(note.vector or bytes(size) for note in self.notes)
        vectors = unit(np.frombuffer(packed, np.int8).reshape(-1, size).astype(np.float32))
        return vectors @ vectors.T

    @cached_property
    def likeness(self) -> Vector:
        """From 0 to 1 for each two answers, by their vectors alone."""
        likeness: Vector = 1 / (1 + np.exp((self._answers_agree_at - self.answer_similarity) / AGREEMENT_SOFTNESS))
        np.fill_diagonal(likeness, 1)
        return likeness

    def agreement(self, index: int) -> Vector:
        """How far each entry's answer agrees with this one's, from 0 to 1."""
        if index not in self._agreements:
            row, facts = self.likeness[index].copy(), self.notes[index].facts
            for other, (entry, note, likeness) in enumerate(zip(self.entries, self.notes, row.tolist(), strict=True)):
                if entry.answer == self.entries[index].answer:
                    row[other] = 1
                elif likeness > 0.05 and (tailored(facts, note.facts) or contradict(facts, note.facts)):
                    row[other] = 0
            self._agreements[index] = row
        return self._agreements[index]

    def agreeing(self, index: int) -> list[int]:
        indices: list[int] = np.flatnonzero(self.agreement(index) >= 0.5).tolist()
        return indices

    def dissenting(self, index: int) -> NDArray[np.bool_]:
        return self.agreement(index) < 0.5
