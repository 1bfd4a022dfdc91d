"""Judges a question against several stored phrasings whose answers agree."""

import math
from collections import Counter

import numpy as np

from semcached.policy import vetoes
from semcached.policy.answers import is_short
from semcached.policy.differences import quoted
from semcached.policy.neighbourhood import Neighbourhood
from semcached.policy.notes import hashes, is_particular
from semcached.policy.vectors import Vector, unit
from semcached.policy.vetoes import Veto
from semcached.policy.wording.spelling import respell
from semcached.policy.wording.terms import Term, analyse
from semcached.policy.wording.vocabulary import vocabulary

FEWEST_PHRASINGS = 3
MOST_WITNESSES = 12
RAREST_UNSEEN = 3.6  # a rarer word that no phrasing has used is likely to be the point of the question
RIDGE = 0.1


class History:
    """The answer with most support among the neighbours, and the phrasings that received it."""

    def __init__(self, near: Neighbourhood) -> None:
        self.near = near
        self.leader = int((near.likeness @ near.nearness + near.nearness).argmax())
        self.members = near.agreeing(self.leader)
        # Greetings and typos make no new phrasing.
        self.phrasings = {near.notes[index].keys for index in self.members}
        self.uses = Counter(key for phrasing in self.phrasings for key in phrasing)

    @property
    def is_varied(self) -> bool:
        return len(self.phrasings) >= FEWEST_PHRASINGS

    def evidence(self) -> dict[str, float]:
        near = self.near
        agreement, dissenting = near.agreement(self.leader), near.dissenting(self.leader)
        vectors = np.array([entry.vector for entry in near.entries])
        best = float(near.similarity[self.members[0]])
        rival = float(near.similarity[dissenting].max(initial=near.similarity[-1] - 0.02 if len(vectors) > 20 else 0.5))
        centre = float(unit(agreement @ vectors) @ near.vector)
        overlap = self._overlaps()
        rival_uses = Counter(key for index in np.flatnonzero(dissenting) for key in near.notes[index].keys & near.keys)
        unseen = near.keys - self.uses.keys()
        share = float(agreement @ near.nearness)
        return {
            "distance_from_centre": 1 - centre,
            "margin": min(best - rival, 0.15),
            "dissent": math.log(1.01 - share),
            "share_of_five": float(agreement[:5].mean()),
            "phrasings": math.log(len(self.phrasings)),
            "regression": self._regression(vectors, overlap, agreement),
            "overlap": float(overlap[0, 1:][self.members].max()),
            "rival_overlap": float(overlap[0, 1:][dissenting].max(initial=0)),
            "unseen_share": len(unseen) / max(len(near.keys), 1),
            "rival_words": math.log1p(sum(rival_uses[key] for key in unseen)),
            "usual_word_missing": max((n for key, n in self.uses.items() if key not in near.keys), default=0)
            / (len(self.phrasings) + 1),
            "brevity": 1 / max(len(near.keys), 1),
            "same_kind": float(
                np.mean([near.notes[index].asks == near.question.wording.asks for index in self.members])
            ),
        }

    def _overlaps(self) -> Vector:
        """The cosine between the terms of each two questions, the new one first."""
        questions = [self.near.keys, *(note.keys for note in self.near.notes)]
        columns: dict[str, int] = {}
        places = [columns.setdefault(key, len(columns)) for keys in questions for key in keys]
        table = np.zeros((len(questions), len(columns)), np.float32)
        table[np.repeat(np.arange(len(questions)), list(map(len, questions))), places] = 1
        table = unit(table)
        return table @ table.T

    def _regression(self, vectors: Vector, overlap: Vector, agreement: Vector) -> float:
        """Kernel regression of agreement on the neighbours. Unlike a vote, it finds what sets the answers apart."""
        vectors = np.vstack([self.near.vector, vectors])
        kernel = 0.7 * np.exp(3 * (vectors @ vectors.T - 1)) + 0.3 * overlap
        weights = np.linalg.solve(kernel[1:, 1:] + RIDGE * np.eye(len(agreement)), kernel[0, 1:])
        return float(weights @ agreement)

    def veto(self) -> Veto | None:
        return self._firm_veto() or self._unseen_veto()

    def _firm_veto(self) -> Veto | None:
        """One phrasing must pass the firm vetoes, and no nearer one may be the question's look-alike."""
        first = None
        for index in self.members[:MOST_WITNESSES]:
            difference = self.near.difference(index)
            veto = vetoes.first_veto(difference, vetoes.FIRM)
            if not veto:
                return None
            if len(difference.added) <= 1 and len(difference.dropped) <= 1 and not self._has_twin(index):
                return veto
            first = first or veto
        return first

    def _has_twin(self, index: int) -> bool:
        """Whether some phrasing is as close in its terms as this one, and passes."""
        near = self.near
        gap = len(near.keys ^ near.notes[index].keys)
        close = (other for other in self.members if len(near.keys ^ near.notes[other].keys) <= gap)
        return any(not vetoes.first_veto(near.difference(other), vetoes.FIRM) for other in close)

    def _unseen_veto(self) -> Veto | None:
        """History shows a word to be harmless only by having seen it."""
        near, question = self.near, self.near.question
        asks = question.wording.asks
        if not any(vetoes.asks_alike(asks, near.notes[index].asks) for index in self.members):
            return Veto("veto_question_kind", "no stored phrasing asks this kind of question")
        unseen = self._unseen_terms()
        rivals = vocabulary(question.language).rivals
        for term in unseen:
            if term.kind in ("unit", "symbol", "time"):
                return Veto(f"veto_{term.kind}", f"no stored phrasing has {quoted([term])}")
            if term.kind == "name" or (term.zipf < RAREST_UNSEEN and term.key[0] != "="):
                return Veto("veto_name", f"no stored phrasing names {quoted([term])}")
            if any(rival in self.uses and rival not in near.keys for rival in rivals.get(term.key, ())):
                return Veto("veto_opposite", f"stored phrasings say the opposite of {quoted([term])}")
        if unseen and (any(term.conditional for term in unseen) or self._is_small_edit(unseen)):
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
        return any(rest <= phrasing and len(phrasing - rest) <= 1 for phrasing in self.phrasings)

    def best_answer(self) -> int | Veto:
        """Reviewed if possible, and otherwise the one that the others agree with most."""
        near = self.near
        support = near.answer_similarity[:, self.members] @ near.nearness[self.members]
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
        repeated = (
            note.facts.echoed if is_short(note.facts) and not near.entries[index].reviewed else note.facts.particulars
        )
        if repeated - hashes(near.question.wording.keys):
            return ECHO
        extra = [term for term in wording.terms if term.kind != "light" and term.key not in near.keys]
        planted = [term for term in extra if self.uses[term.key] == 1]
        if wording.instructions - near.question.wording.instructions or (
            len(planted) > 2 and not near.entries[index].reviewed
        ):
            return Veto("veto_instruction", f"the stored question also says {quoted(extra)}")
        if required := [term for term in extra if is_particular(term) and self.uses[term.key] == len(self.phrasings)]:
            return Veto("veto_name", f"every stored phrasing has {quoted(required)}")
        return None


ECHO = Veto("veto_echo", "the answer repeats something from its own question that this one lacks")
