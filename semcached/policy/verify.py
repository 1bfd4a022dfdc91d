"""Decides whether a stored answer also answers a new question. docs/matching.md describes the method."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import ClassVar, Literal

import msgspec

from semcached.policy import notes, phrasing
from semcached.policy.answers import contradict
from semcached.policy.history import FEWEST_PHRASINGS, History
from semcached.policy.neighbourhood import NEIGHBOURS, Neighbour, Neighbourhood
from semcached.policy.risk import Route, Weights, shipped_weights
from semcached.policy.vectors import Embed, Vector, VectorCache
from semcached.policy.vetoes import Veto
from semcached.policy.wording.frequency import WITH_RULES
from semcached.policy.wording.terms import read

__all__ = ["NEIGHBOURS", "NO_NEIGHBOURS", "Neighbour", "Vector", "Verdict", "Verifier"]

ENCODER_LANGUAGES = {"multilingual": WITH_RULES, "english": ("en",)}
LEAST_SIMILARITY = 0.7
CLOSE_VARIANT = 0.9  # of a rejected question
NEAR_MISS_SIMILARITY = 0.6
UNWEIGHED = 0.6  # the risk given to a difference too large to weigh; no budget allows it


class Verdict(msgspec.Struct, frozen=True):
    served: bool
    candidate: Neighbour | None  # whose answer is served; on a miss, the best one considered
    code: str
    detail: str
    risk: float  # the predicted chance that the answer is wrong; 1 when vetoed
    near_miss: bool = False  # no veto, only too little confidence: worth putting to a judge


NO_NEIGHBOURS = Verdict(False, None, "no_neighbours", "nothing is stored in this scope", 1.0)


class Case(msgspec.Struct):
    """One argument for serving one neighbour's answer."""

    index: int
    risk: float = 1.0
    veto: Veto | None = None
    route: Route | None = None
    evidence: dict[str, float] = {}


class Verifier:
    """May be shared between threads."""

    notes_version: ClassVar[int] = 5

    def __init__(self, embed: Embed, model: str) -> None:
        shipped = shipped_weights()
        self.weights: Weights = shipped.get(model, shipped["multilingual"])
        self._model = model
        self._words = VectorCache(embed, capacity=3000)
        self._sentences = VectorCache(embed, capacity=1000)

    def study(self, question: str, answer: str) -> bytes:
        """Notes to store with an entry. Slow: call it off the request path."""
        vector = notes.answer_vector(answer, self._sentences)
        return notes.encode(notes.take_notes(read(question), answer, vector))

    def verify(
        self,
        question: str,
        vector: Vector,
        neighbours: Sequence[Neighbour],
        *,
        max_risk: float,
        min_similarity: float = 0.0,
        calibrated: bool = False,
    ) -> Verdict:
        """`neighbours` come nearest first."""
        if not neighbours:
            return NO_NEIGHBOURS
        near = self.neighbourhood(question, vector, neighbours)
        refused: list[Case] = []
        for case in self.cases(near, max_risk, calibrated=calibrated):
            if not case.veto and case.risk <= max_risk:
                case = _prefer_reviewed(near, case)
                break
            refused.append(case)
        else:
            case = _nearest_miss(near, refused)
        case.veto = case.veto or self._refusal(near, case, min_similarity)
        return _verdict(near, case, max_risk)

    def neighbourhood(self, question: str, vector: Vector, neighbours: Sequence[Neighbour]) -> Neighbourhood:
        return Neighbourhood(read(question), vector, neighbours, self.weights.answers_agree_at)

    def cases(self, near: Neighbourhood, max_risk: float, *, calibrated: bool = False) -> Iterator[Case]:
        """Strongest first. Steps that could not bring a case under `max_risk` are skipped."""
        # Where the vectors' scale is unknown, only questions with the same terms match.
        trusted = near.question.language in ENCODER_LANGUAGES.get(self._model, WITH_RULES if calibrated else ())
        reviewed = [index for index in near.closest if near.entries[index].reviewed]
        generated = [index for index in near.closest if index not in reviewed]
        if generated:
            yield from self._from_same_terms(near, reviewed)
            yield from self._from_other_terms(near, reviewed, max_risk, trusted=trusted)
        else:  # the answer written for this very question comes before one that only resembles it
            yield from self._from_same_terms(near, [at for at in reviewed if near.notes[at].keys == near.keys])
        if trusted and len(near.entries) >= FEWEST_PHRASINGS and near.similarity[0] >= LEAST_SIMILARITY:
            yield from self._from_history(History(near), max_risk)
        yield from self._from_same_terms(near, generated or reviewed)
        yield from self._from_other_terms(near, generated or reviewed, max_risk, trusted=trusted)

    def _from_same_terms(self, near: Neighbourhood, indices: list[int]) -> Iterator[Case]:
        for index in indices:
            if veto := near.veto(index):
                yield Case(index, veto=veto)
            elif not phrasing.is_reworded(near.difference(index)):
                yield self._weigh(index, "same_terms", phrasing.grammar_evidence(near, index))

    def _from_history(self, history: History, max_risk: float) -> Iterator[Case]:
        if not history.is_telling:
            return
        # A FAQ has a few phrasings an answer and lasting gaps; a learning shard has many, and fills its gaps.
        route: Route = "reviewed_history" if history.near.entries[history.leader].reviewed else "history"
        case = self._weigh(history.members[0], route, history.evidence())
        if case.risk <= max_risk:
            best = history.veto() or history.best_answer()
            case = Case(case.index, veto=best) if isinstance(best, Veto) else msgspec.structs.replace(case, index=best)
        yield case

    def _from_other_terms(
        self, near: Neighbourhood, indices: list[int], max_risk: float, *, trusted: bool
    ) -> Iterator[Case]:
        """For one phrasing only, because it may have to embed words. Their meanings can only add to the risk."""
        reworded = (index for index in indices if not near.veto(index) and phrasing.is_reworded(near.difference(index)))
        for index in islice(reworded, 1):
            if not (trusted and phrasing.is_worth_weighing(near, index)):
                yield Case(index, UNWEIGHED)
                return
            evidence = phrasing.grammar_evidence(near, index)
            evidence |= phrasing.distance_evidence(near, index, replaced=bool(near.difference(index).remainder))
            if self.weights.risk("other_terms", evidence) <= max_risk:
                evidence |= phrasing.meaning_evidence(near, index, self._words)
            yield self._weigh(index, "other_terms", evidence)

    def _weigh(self, index: int, route: Route, evidence: dict[str, float]) -> Case:
        return Case(index, self.weights.risk(route, evidence), None, route, evidence)

    def _refusal(self, near: Neighbourhood, case: Case, min_similarity: float) -> Veto | None:
        """What the operator or a user has ruled out."""
        if near.similarity[case.index] < min_similarity:
            return Veto("below_min_similarity", f"that is under min_similarity, {min_similarity:g}")
        for rejected in {text for index in near.agreeing(case.index) for text in near.entries[index].rejected}:
            same_terms = notes.content_keys(read(rejected)) == near.keys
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


def _prefer_reviewed(near: Neighbourhood, case: Case) -> Case:
    """A reviewed answer that says the same is served in place of a generated one."""
    if case.route in ("same_terms", "other_terms") and not near.entries[case.index].reviewed:
        for index in near.agreeing(case.index):
            if near.entries[index].reviewed and not near.firm_veto(index):
                return msgspec.structs.replace(case, index=index)
    return case


def _nearest_miss(near: Neighbourhood, refused: list[Case]) -> Case:
    """The nearest entry's veto, or else the best case against an entry that has none."""
    if veto := near.veto(0):
        return Case(0, veto=veto)
    unvetoed = (case for case in refused if not case.veto and not near.veto(case.index))
    return min(unvetoed, key=lambda case: case.risk, default=Case(0, UNWEIGHED))


def _verdict(near: Neighbourhood, case: Case, max_risk: float) -> Verdict:
    entry = near.entries[case.index]
    compared = f'against "{" ".join(entry.question.split())[:120]}" (similarity {entry.similarity:.2f})'
    detail = f"{compared} it {near.difference(case.index).in_words()}"
    if case.veto:
        return Verdict(False, entry, case.veto.code, f"{detail}; {case.veto.words}", 1.0)
    if case.risk <= max_risk:
        return Verdict(True, entry, "verified", f"{detail}; confidence {1 - case.risk:.1%}", case.risk)
    detail = f"{detail}; confidence {1 - case.risk:.1%} at most, where {1 - max_risk:.1%} is needed"
    return Verdict(False, entry, "low_confidence", detail, case.risk, entry.similarity >= NEAR_MISS_SIMILARITY)
