"""The stored entries nearest to a question, and which of their answers agree."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import msgspec
import numpy as np

from semcached.policy import notes
from semcached.policy.answers import contradict, is_short, tailored
from semcached.policy.differences import Difference, compare
from semcached.policy.vectors import Vector, unit
from semcached.policy.vetoes import ECHO, FIRM, WAIVABLE, Veto, first_veto
from semcached.policy.wording.terms import Text, read

NEIGHBOURS = 24  # how many the engine fetches
CLOSEST = 3
WIDEST_MARGIN = 0.15  # of similarity; a rival answer further behind than this says nothing more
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
    rejected: Sequence[str] = ()  # questions for which a person said that this answer is wrong


@lru_cache(maxsize=256)
def _hasty_notes(question: str, answer: str) -> notes.Notes:
    return notes.take_notes(read(question), answer, None)


class Neighbourhood:
    """Works each thing out when first asked. Entries are named by their index, nearest first."""

    def __init__(self, question: Text, vector: Vector, entries: Sequence[Neighbour], answers_agree_at: float) -> None:
        self.question, self.vector, self.entries = question, vector, entries
        self.keys = notes.content_keys(question)
        self.similarity = [entry.similarity for entry in entries]
        self.notes = [
            notes.decode(entry.notes) if entry.notes else _hasty_notes(entry.question, entry.answer[:300])
            for entry in entries
        ]
        self._answers_agree_at = answers_agree_at
        self._texts: dict[int, Text] = {}
        self._differences: dict[int, Difference] = {}
        self._vetoes: dict[int, Veto | None] = {}
        self._firm_vetoes: dict[int, Veto | None] = {}
        self._agreements: dict[int, Vector] = {}

    def text(self, index: int) -> Text:
        if index not in self._texts:
            self._texts[index] = self.notes[index].question()
        return self._texts[index]

    def difference(self, index: int) -> Difference:
        if index not in self._differences:
            self._differences[index] = compare(self.question, self.text(index))
        return self._differences[index]

    @cached_property
    def closest(self) -> list[int]:
        """The nearest few entries, and any others with the question's terms."""
        return [index for index, note in enumerate(self.notes) if index < CLOSEST or note.keys == self.keys]

    def veto(self, index: int) -> Veto | None:
        """Why this one phrasing cannot vouch for the question."""
        if veto := self._own_veto(index):
            return veto
        if self.difference(index).is_word_for_word:
            return None
        # A vaguer phrasing of an answer must not let in what a phrasing with the question's own terms refuses.
        twins = (other for other in self.closest if self.notes[other].keys == self.keys)
        return next((veto for twin in twins if (veto := self._own_veto(twin)) and twin in self.agreeing(index)), None)

    def firm_veto(self, index: int) -> Veto | None:
        if index not in self._firm_vetoes:
            self._firm_vetoes[index] = first_veto(self.difference(index), FIRM)
        return self._firm_vetoes[index]

    def _own_veto(self, index: int) -> Veto | None:
        if index not in self._vetoes:
            difference = self.difference(index)
            echoes = self.notes[index].facts.particulars & notes.hashes(term.key for term in difference.dropped)
            self._vetoes[index] = (
                self.firm_veto(index) or first_veto(difference, WAIVABLE) or (ECHO if echoes else None)
            )
        return self._vetoes[index]

    @cached_property
    def nearness(self) -> Vector:
        weights = [math.exp((similarity - 1) / NEARNESS_SCALE) for similarity in self.similarity]
        return np.array(weights, np.float32) / np.float32(sum(weights))

    @cached_property
    def answer_similarity(self) -> Vector:
        size = len(self.vector)
        packed = b"".join(note.vector or bytes(size) for note in self.notes)
        vectors = unit(np.frombuffer(packed, np.int8).reshape(-1, size).astype(np.float32))
        similarity: Vector = vectors @ vectors.T
        return similarity

    @cached_property
    def likeness(self) -> Vector:
        """From 0 to 1 for each two answers, before reading what they say."""
        likeness: Vector = 1 / (1 + np.exp((self._answers_agree_at - self.answer_similarity) / AGREEMENT_SOFTNESS))
        likeness.flat[:: len(likeness) + 1] = 1
        written = [entry.answer for entry in self.entries if entry.reviewed]
        if len(set(written)) < len(written):
            # An editor who gave several phrasings one answer meant any other reviewed answer to be different.
            reviewed = np.array([entry.reviewed for entry in self.entries])
            answers = np.array([hash(entry.answer) for entry in self.entries])
            both, same = np.outer(reviewed, reviewed), np.equal.outer(answers, answers)
            grouped = (both & same).sum(axis=1) > 1
            likeness[both & ~same & np.logical_or.outer(grouped, grouped)] = 0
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

    def tailoring(self, index: int) -> float:
        """High where short answers that embed alike still differ: there, every detail of a question counts."""
        if not is_short(self.notes[index].facts):
            return 0.0
        alike = self.likeness[index]
        return float((alike - self.agreement(index)).clip(0).sum() / alike.sum())

    def agreeing(self, index: int) -> list[int]:
        return [other for other, agreement in enumerate(self.agreement(index).tolist()) if agreement >= 0.5]

    def dissenting(self, index: int) -> list[int]:
        return [other for other, agreement in enumerate(self.agreement(index).tolist()) if agreement < 0.5]
