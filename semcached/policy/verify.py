"""Decides whether a stored answer also answers a new question. docs/matching.md describes the method."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import msgspec

from semcached.policy import notes, phrasing, vetoes
from semcached.policy.answers import contradict
from semcached.policy.history import ECHO, History
from semcached.policy.neighbourhood import Neighbour, Neighbourhood, read_question
from semcached.policy.risk import Route, Weights, shipped_weights
from semcached.policy.vectors import Embed, Vector, VectorCache
from semcached.policy.vetoes import Veto
from semcached.policy.wording.frequency import WITH_RULES

__all__ = ["NEIGHBOURS", "Neighbour", "Vector", "Verdict", "Verifier"]

NEIGHBOURS = 24
COMPARED_PHRASINGS = 3
LEAST_SIMILARITY = 0.5
LEAST_SIMILARITY_OF_OTHER_TERMS = 0.75
CLOSE_VARIANT = 0.9  # of a rejected question
NEAR_MISS_SIMILARITY = 0.6
UNWEIGHED = 0.6  # the risk given to a difference too large to weigh; no budget allows it


class Verdict(msgspec.Struct):
    served: bool
    candidate: Neighbour | None  # whose answer is served; on a miss, the best one considered
    code: str
    detail: str
    risk: float  # the predicted chance that the answer is wrong; 1 when vetoed
    near_miss: bool = False  # no veto, only too little confidence: worth putting to a judge


class Case(msgspec.Struct):
    """One argument for serving one neighbour's answer."""

    index: int
    risk: float = 1.0
    veto: Veto | None = None
    route: Route | None = None
    evidence: dict[str, float] = {}


class Verifier:
    """May be shared between threads."""

    notes_version: ClassVar[int] = 1

    def __init__(self, embed: Embed, model: str, calibrated: bool = False) -> None:
        shipped = shipped_weights()
        self.weights: Weights = shipped.get(model, shipped["multilingual"])
        # Where the vectors' scale is unknown, only questions with the same terms match.
        self._trusted_languages = (
            ("en",) if model == "english" else WITH_RULES if model in shipped or calibrated else ()
        )
        self._words = VectorCache(embed, capacity=6000)
        self._sentences = VectorCache(embed, capacity=2000)

    def study(self, question: str, answer: str) -> bytes:
        """Notes to store with an entry. Slow: call it off the request path."""
        vector = notes.answer_vector(answer, self._sentences)
        return notes.encode(notes.take_notes(read_question(question), answer, vector))

    def verify(
        self,
        question: str,
        vector: Vector,
        neighbours: Sequence[Neighbour],
        *,
        max_risk: float,
        min_similarity: float = 0.0,
    ) -> Verdict:
        """`neighbours` come nearest first."""
        if not neighbours:
            return Verdict(False, None, "no_neighbours", "nothing is stored in this scope", 1.0)
        near = self.neighbourhood(question, vector, neighbours)
        refused: list[Case] = []
        for case in self.cases(near, max_risk):
            if not case.veto and case.risk <= max_risk:
                case.veto = self._refusal(near, case, min_similarity)
                if not case.veto:
                    return _verdict(near, _prefer_reviewed(near, case), max_risk)
                return _verdict(near, case, max_risk)
            refused.append(case)
        case = min(refused, key=lambda case: (case.index > 0 and case.route is None, case.risk))
        case.veto = case.veto or self._refusal(near, case, min_similarity)
        return _verdict(near, case, max_risk)

    def neighbourhood(self, question: str, vector: Vector, neighbours: Sequence[Neighbour]) -> Neighbourhood:
        return Neighbourhood(read_question(question), vector, neighbours, self.weights.answers_agree_at)

    def cases(self, near: Neighbourhood, max_risk: float) -> Iterator[Case]:
        """Cheapest first. Steps that could not bring a case under `max_risk` are skipped."""
        vetoed = {index: vetoes.first_veto(near.difference(index)) or _echo(near, index) for index in _compared(near)}
        yield from (Case(index, veto=veto) for index, veto in vetoed.items() if veto)
        twins = [index for index, veto in vetoed.items() if veto and not near.difference(index).remainder]
        for case in self._arguments(near, [index for index, veto in vetoed.items() if not veto], max_risk):
            # A vaguer phrasing of an answer must not let in what a phrasing with the same terms has vetoed.
            exact = case.route == "same_terms" and near.difference(case.index).is_word_for_word
            if exact or not any(twin in near.agreeing(case.index) for twin in twins):
                yield case

    def _arguments(self, near: Neighbourhood, passed: list[int], max_risk: float) -> Iterator[Case]:
        trusted = near.question.language in self._trusted_languages
        reworded = [index for index in passed if phrasing.is_reworded(near.difference(index))]
        for index in passed:
            if index not in reworded:
                yield self._weigh(index, "same_terms", phrasing.grammar_evidence(near, index))
        if trusted and len(near.entries) > 2 and near.similarity[0] >= LEAST_SIMILARITY:
            yield from self._from_history(History(near), max_risk)
        for index in reworded[:1]:
            yield self._from_other_terms(near, index) if trusted else Case(index, UNWEIGHED)

    def _from_history(self, history: History, max_risk: float) -> Iterator[Case]:
        if not history.is_varied:
            return
        case = self._weigh(history.members[0], "history", history.evidence())
        if case.risk <= max_risk:
            best = history.veto() or history.best_answer()
            case = Case(case.index, veto=best) if isinstance(best, Veto) else msgspec.structs.replace(case, index=best)
        yield case

    def _from_other_terms(self, near: Neighbourhood, index: int) -> Case:
        remainder = near.difference(index).remainder
        if len(remainder) > phrasing.MOST_CHANGED_TERMS or (
            remainder and near.similarity[index] < LEAST_SIMILARITY_OF_OTHER_TERMS
        ):
            return Case(index, UNWEIGHED)
        evidence = phrasing.grammar_evidence(near, index) | phrasing.meaning_evidence(near, index, self._words)
        return self._weigh(index, "other_terms", evidence)

    def _weigh(self, index: int, route: Route, evidence: dict[str, float]) -> Case:
        return Case(index, self.weights.risk(route, evidence), None, route, evidence)

    def _refusal(self, near: Neighbourhood, case: Case, min_similarity: float) -> Veto | None:
        """What the operator or a user has ruled out."""
        if near.similarity[case.index] < min_similarity:
            return Veto("below_min_similarity", f"that is under min_similarity, {min_similarity:g}")
        for rejected in {text for index in near.agreeing(case.index) for text in near.entries[index].rejected}:
            same_terms = notes.content_keys(read_question(rejected)) == near.keys
            similarity = float(self._sentences.of([rejected])[0] @ near.vector)
            if same_terms or (case.route != "same_terms" and similarity >= min(CLOSE_VARIANT, near.similarity[0])):
                return Veto("rejected_match", "this answer was marked wrong for a question like this one")
        return None

    def compare_answers(self, served: str, fresh: str) -> Literal["agree", "unclear", "disagree"]:
        if served.split() == fresh.split():
            return "agree"
        similarity = notes.answer_vector(served, self._sentences) @ notes.answer_vector(fresh, self._sentences)
        if similarity < self.weights.answers_differ_at or contradict(notes.facts_of(served), notes.facts_of(fresh)):
            return "disagree"
        return "agree" if similarity >= self.weights.answers_agree_at else "unclear"


def _compared(near: Neighbourhood) -> list[int]:
    """The nearest few and any with the same terms, reviewed ones first."""
    chosen = [index for index, note in enumerate(near.notes) if index < COMPARED_PHRASINGS or note.keys == near.keys]
    return sorted(chosen, key=lambda index: not near.entries[index].reviewed)


def _echo(near: Neighbourhood, index: int) -> Veto | None:
    dropped = notes.hashes(term.key for term in near.difference(index).dropped)
    return ECHO if near.notes[index].facts.particulars & dropped else None


def _prefer_reviewed(near: Neighbourhood, case: Case) -> Case:
    return case


def _verdict(near: Neighbourhood, case: Case, max_risk: float) -> Verdict:
    entry = near.entries[case.index]
    compared = f'against "{" ".join(entry.question.split())[:120]}" (similarity {entry.similarity:.2f})'
    detail = f"{compared} it {near.difference(case.index).in_words()}"
    if case.veto:
        return Verdict(False, entry, case.veto.code, f"{detail}; {case.veto.words}", 1.0)
    if case.risk <= max_risk:
        return Verdict(True, entry, "verified", f"{detail}; confidence {1 - case.risk:.1%}", case.risk)
    detail = f"{detail}; confidence {1 - case.risk:.1%}, where {1 - max_risk:.1%} is needed"
    return Verdict(False, entry, "low_confidence", detail, case.risk, entry.similarity >= NEAR_MISS_SIMILARITY)
