"""Judges a question against several stored phrasings whose answers agree."""

import math
from collections import Counter
from itertools import chain
from statistics import fmean

import numpy as np

from semcached.policy import vetoes
from semcached.policy.answers import is_short
from semcached.policy.differences import quoted
from semcached.policy.neighbourhood import NEIGHBOURS, WIDEST_MARGIN, Neighbourhood
from semcached.policy.notes import hashes, is_particular
from semcached.policy.vectors import Vector
from semcached.policy.vetoes import ECHO, Veto
from semcached.policy.wording.spelling import respell
from semcached.policy.wording.terms import Term, Wording, analyse
from semcached.policy.wording.vocabulary import vocabulary

FEWEST_PHRASINGS = 3
MOST_TAILORING = 0.4
FURTHEST_RIVAL = 0.6  # the models have seen few emptier shards, and must not extrapolate to them
MOST_WITNESSES = 12
RAREST_UNSEEN = 3.6  # a rarer word that no phrasing has used is likely to be the point of the question
RAREST_INCIDENTAL = 5.2  # only a commoner word, standing apart from the terms, can be mere phrasing
GRAMMAR = (vetoes.question_kind, vetoes.time)
LOOK_ALIKE_GAP = 2  # terms not shared: one replaced, at most
MOST_UNSHARED_TERMS = 2  # with more that no other phrasing has, a question may have planted its answer
KERNEL_SHARPNESS = 3
KERNEL_TERMS = 0.3
RIDGE = 0.1


class History:
    """The answer with most support among the neighbours, and the phrasings that received it."""

    def __init__(self, near: Neighbourhood) -> None:
        self.near = near
        self.leader = int((near.likeness @ near.nearness + near.nearness).argmax())
        self.members = near.agreeing(self.leader)
        # Greetings and typos make no new phrasing.
        self.phrasings = {near.notes[index].keys for index in self.members}
        self.uses = Counter(chain.from_iterable(self.phrasings))
        self._gaps = {index: len(near.keys ^ near.notes[index].keys) for index in self.members}

    @property
    def is_telling(self) -> bool:
        """Among answers that differ only in a detail, some agree by accident."""
        return len(self.phrasings) >= FEWEST_PHRASINGS and self.near.tailoring(self.leader) < MOST_TAILORING

    def evidence(self) -> dict[str, float]:
        near = self.near
        agreement, dissenting = near.agreement(self.leader), near.dissenting(self.leader)
        vectors = np.array([near.vector, *(entry.vector for entry in near.entries)])
        best = near.similarity[self.members[0]]
        # A rival may lie just past the last one fetched.
        beyond = near.similarity[-1] if len(near.entries) == NEIGHBOURS else 0
        rival = max(beyond, FURTHEST_RIVAL, *(near.similarity[index] for index in dissenting))
        centre = agreement @ vectors[1:]
        unseen = near.keys - self.uses.keys()
        return {
            "distance_from_centre": 1 - float(centre @ near.vector) / math.sqrt(centre @ centre),
            "distance": math.log(1.02 - min(best, 1)),
            "rival": rival,
            "margin": min(best - rival, WIDEST_MARGIN),
            "share_of_five": fmean(agreement[:5].tolist()),
            "regression": self._regression(vectors, agreement),
            "unseen_share": len(unseen) / max(len(near.keys), 1),
            "rival_words": math.log1p(sum(len(near.notes[index].keys & unseen) for index in dissenting)),
            "tailoring": near.tailoring(self.leader),
            "brevity": 1 / max(len(near.keys), 1),
            "same_kind": fmean([near.notes[index].asks == near.question.wording.asks for index in self.members]),
        }

    def _overlaps(self) -> Vector:
        """The cosine between the terms of each two questions, the new one first."""
        questions = [self.near.keys, *(note.keys for note in self.near.notes)]
        columns: dict[str, int] = {}
        places = [
            columns.setdefault(key, len(columns)) * len(questions) + row
            for row, keys in enumerate(questions)
            for key in keys
        ]
        table = np.zeros((len(columns), len(questions)), np.float32)
        table.put(places, [len(keys) ** -0.5 for keys in questions for _ in keys])
        return table.T @ table

    def _regression(self, vectors: Vector, agreement: Vector) -> float:
        """Kernel regression of agreement on the neighbours. Unlike a vote, it finds what sets the answers apart."""
        by_meaning = np.exp(KERNEL_SHARPNESS * (vectors @ vectors.T - 1))
        kernel = (1 - KERNEL_TERMS) * by_meaning + KERNEL_TERMS * self._overlaps()
        kernel.flat[:: len(kernel) + 1] += RIDGE
        weights = np.linalg.solve(kernel[1:, 1:], kernel[0, 1:])
        return float(weights @ agreement)

    def veto(self) -> Veto | None:
        return self._firm_veto() or self._grammar_veto() or self._unseen_veto()

    def _firm_veto(self) -> Veto | None:
        """One phrasing must pass the firm vetoes, and the question must be no look-alike of another."""
        near, candidates = self.near, self.members[:MOST_WITNESSES]
        witness = next((index for index in candidates if not near.firm_veto(index)), None)
        if witness is None:
            return near.firm_veto(candidates[0])
        for index in candidates:
            gap = self._gaps[index]
            if gap > LOOK_ALIKE_GAP or self._has_twin(gap, in_order=True) or not (veto := near.firm_veto(index)):
                continue
            if veto.code == "veto_direction" or (index < witness and not self._has_twin(gap, in_order=False)):
                return veto
        return None

    def _has_twin(self, gap: int, *, in_order: bool) -> bool:
        """Whether some phrasing passes whose terms differ from the question's by no more than `gap`."""
        near = self.near
        close = sorted((index for index in self.members if self._gaps[index] <= gap), key=self._gaps.__getitem__)
        return any(not near.firm_veto(at) and not (in_order and near.difference(at).inversions()) for at in close)

    def _grammar_veto(self) -> Veto | None:
        """The kind of question, and any tense or "must" that sets it apart from a phrasing, must have been seen."""
        near, new = self.near, self.near.question.wording
        asked = frozenset().union(*(near.notes[index].asks for index in self.members))
        if new.asks - asked - vetoes.VAGUE_ASKS and (asked or new.asks != {"how"}):
            return Veto("veto_question_kind", "no stored phrasing asks this kind of question")
        for index in (index for index in self.members if not self._gaps[index]):
            if _covers(near.text(index).wording, new):
                break
            if veto := vetoes.first_veto(near.difference(index), GRAMMAR):
                return None if any(_covers(near.text(other).wording, new) for other in self.members) else veto
        return None

    def _unseen_veto(self) -> Veto | None:
        """History shows a word to be harmless only by having seen it."""
        near, question = self.near, self.near.question
        unseen = self._unseen_terms()
        rivals = vocabulary(question.language).rivals
        for term in unseen:
            if term.kind in ("unit", "symbol", "time"):
                return Veto(f"veto_{term.kind}", f"no stored phrasing has {quoted([term])}")
            if term.kind == "name" or (term.zipf < RAREST_UNSEEN and not term.is_listed):
                return Veto("veto_name", f"no stored phrasing names {quoted([term])}")
            if any(rival in self.uses and rival not in near.keys for rival in rivals.get(term.key, ())):
                return Veto("veto_opposite", f"stored phrasings say the opposite of {quoted([term])}")
        mostly_new = 2 * len(unseen) > len(near.keys)
        if unseen and (mostly_new or any(term.conditional for term in unseen) or self._is_small_edit(unseen)):
            return Veto("veto_condition", f"no stored phrasing says {quoted(unseen)}")
        return None

    def _unseen_terms(self) -> list[Term]:
        question = self.near.question
        wording = question.wording
        if any(term.zipf < RAREST_UNSEEN and term.key not in self.uses for term in wording.terms):
            models = [self.near.text(index).tokens for index in self.members[:5]]
            wording = analyse(respell(question.tokens, models, question.language), question.language)
        return [term for term in wording.terms if term.kind != "light" and term.key not in self.uses]

    def _is_small_edit(self, unseen: list[Term]) -> bool:
        """A stored phrasing with new words added or put in place of one: the shape of a look-alike."""
        rest = self.near.keys - {term.key for term in unseen}
        edited = any(rest <= phrasing and len(phrasing - rest) <= 1 for phrasing in self.phrasings)
        return edited and any(map(self._qualifies, unseen))

    def _qualifies(self, term: Term) -> bool:
        """Whether it may narrow the question, as "for students" or "joint account" does and "let me" does not."""
        beside = [other for other in self.near.question.wording.terms if abs(other.position - term.position) == 1]
        return bool(
            term.role or term.owner or term.zipf < RAREST_INCIDENTAL or any(other.key in self.uses for other in beside)
        )

    def best_answer(self) -> int | Veto:
        """Reviewed if possible, and otherwise the one that the others agree with most."""
        near = self.near
        # Rounded, so that among equal answers the nearest phrasing comes first.
        support = (near.answer_similarity[:, self.members] @ near.nearness[self.members]).round(4).tolist()
        ranked = sorted(self.members, key=lambda index: (not near.entries[index].reviewed, -support[index]))
        first = None
        for index in ranked:
            if not (veto := self._unfit(index)):
                return index
            first = first or veto
        assert first
        return first

    def _unfit(self, index: int) -> Veto | None:
        near = self.near
        note, wording = near.notes[index], near.text(index).wording
        generated = not near.entries[index].reviewed
        repeated = note.facts.echoed if generated and is_short(note.facts) else note.facts.particulars
        if repeated - hashes(near.question.wording.keys):
            return ECHO
        extra = [term for term in wording.terms if term.kind != "light" and term.key not in near.keys]
        planted = [term for term in extra if self.uses[term.key] == 1]
        instructs = wording.instructions - near.question.wording.instructions
        if generated and (instructs or len(planted) > MOST_UNSHARED_TERMS):
            return Veto("veto_instruction", f"the stored question also says {quoted(extra)}")
        if required := [term for term in extra if is_particular(term) and self.uses[term.key] == len(self.phrasings)]:
            return Veto("veto_name", f"every stored phrasing has {quoted(required)}")
        return None


def _covers(stored: Wording, new: Wording) -> bool:
    return new.asks <= stored.asks and new.modes - {"can"} <= stored.modes and new.tenses <= stored.tenses
