"""Judges a question against one stored phrasing, by what differs between them."""

import math
from itertools import chain

import numpy as np
from rapidfuzz.distance import Prefix

from semcached.policy.differences import Difference
from semcached.policy.neighbourhood import WIDEST_MARGIN, Neighbourhood
from semcached.policy.vectors import VectorCache, unit
from semcached.policy.wording.terms import Term
from semcached.policy.wording.vocabulary import SHORTEST_STEM

MOST_CHANGED_TERMS = 4
LEAST_SIMILARITY = 0.8
WIDEST_INFLECTION = 0.35  # forms of one word embed nearer to each other than this


def grammar_evidence(near: Neighbourhood, index: int) -> dict[str, float]:
    """The small changes that no veto minds."""
    difference = near.difference(index)
    new, stored = difference.new, difference.stored
    dissenting = _dissenting(near, index)
    roles = [(ours.role, theirs.role) for ours, theirs in difference.shared if ours.role != theirs.role]
    return {
        "light_words": min(sum(map(len, difference.light)), 4),
        "light_word_replaced": all(difference.light),
        "other_kind": new.asks != stored.asks,
        "other_mode": new.modes != stored.modes and not (new.asks & stored.asks) - {"whether"},
        "roles_replaced": min(sum(map(all, roles)), 2),
        "roles_added": min(len(roles) - sum(map(all, roles)), 2),
        "reordered": bool(difference.inversions()),
        "synonyms": min(sum(ours.text[:3] != theirs.text[:3] for ours, theirs in difference.shared), 2),
        "brevity": 1 / max(len(difference.shared), 1),
        "rival": _rival(near, index, dissenting),
        "tailoring": 0 if difference.is_verbatim else near.tailoring(index),
        "dissent": float(near.nearness[dissenting].sum()),
    }


def _rival(near: Neighbourhood, index: int, dissenting: list[int]) -> float:
    """0 if every other answer's question is much further away, 1 if one is as near."""
    margin = near.similarity[index] - max((near.similarity[other] for other in dissenting), default=-1)
    return min(max(1 - margin / WIDEST_MARGIN, 0), 1.5)


def _dissenting(near: Neighbourhood, index: int) -> list[int]:
    """The entries whose answers cast doubt on this one's."""
    difference, dissenting = near.difference(index), near.dissenting(index)
    if near.entries[index].reviewed and not difference.remainder:  # no generated answer does
        dissenting = [other for other in dissenting if near.entries[other].reviewed]
    if difference.is_verbatim:  # "plan 4" having its own answer says nothing against "Hi, what is plan 3?"
        dissenting = [other for other in dissenting if near.notes[other].keys == near.keys]
    return dissenting


def is_reworded(difference: Difference) -> bool:
    return bool(difference.remainder or _inflected(difference))


def is_worth_weighing(near: Neighbourhood, index: int) -> bool:
    changed = len(near.difference(index).remainder)
    return not changed or (changed <= MOST_CHANGED_TERMS and near.entries[index].similarity >= LEAST_SIMILARITY)


def _inflected(difference: Difference) -> list[tuple[Term, Term]]:
    """Shared terms that match only by their stems, which "universe" and "university" would too."""
    return [
        (new, stored)
        for new, stored in difference.shared
        if new.text.rstrip("s") != stored.text.rstrip("s")
        and new.kind != "number"
        and (not new.is_listed or Prefix.similarity(new.text, stored.text) == SHORTEST_STEM)
    ]


def distance_evidence(near: Neighbourhood, index: int, *, replaced: bool) -> dict[str, float]:
    return {"distance": math.log1p(20 * max(1 - near.similarity[index], 0)) if replaced else 0}


def meaning_evidence(near: Neighbourhood, index: int, vectors: VectorCache) -> dict[str, float]:
    """How far the words that differ are from meaning the same."""
    difference = near.difference(index)
    added, dropped = difference.replacements()
    inflected = _inflected(difference)
    words = sorted({term.raw.lower() for term in chain(added, dropped, *inflected)})
    known = dict(zip(words, vectors.of(words), strict=True))

    def gap(ours: list[Term], theirs: list[Term]) -> float:
        first, second = (unit(np.sum([known[term.raw.lower()] for term in side], axis=0)) for side in (ours, theirs))
        return 1 - float(first @ second)

    for new, stored in inflected:
        if gap([new], [stored]) > WIDEST_INFLECTION:
            added, dropped = [*added, new], [*dropped, stored]
    replaced = [
        (term, others) for side, others in ((added, dropped), (dropped, added)) for term in side if term.kind != "light"
    ]
    weighted = [min(gap([term], [other]) for other in others) * max(5.5 - term.zipf, 0) for term, others in replaced]
    return distance_evidence(near, index, replaced=bool(replaced)) | {
        "gap": gap(added, dropped) if replaced else 0,
        "gaps_by_rarity": math.log1p(max(sum(weighted), 0)),
        "other_root": any(not any(_same_root(term, other) for other in others) for term, others in replaced),
    }


def _same_root(first: Term, second: Term) -> bool:
    """Such as "renew" and "renewal"."""
    return Prefix.similarity(first.text, second.text) >= max(4, min(len(first.text), len(second.text)) - 2)
