"""Judges a question against one stored phrasing, by what differs between them."""

import math
from os.path import commonprefix

import numpy as np

from semcached.policy.differences import Difference
from semcached.policy.neighbourhood import Neighbourhood
from semcached.policy.vectors import VectorCache, unit
from semcached.policy.wording.terms import Term

MOST_CHANGED_TERMS = 6
WIDEST_MARGIN = 0.15


def grammar_evidence(near: Neighbourhood, index: int) -> dict[str, float]:
    """The small changes that no veto minds."""
    difference = near.difference(index)
    new, stored = difference.new, difference.stored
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
        "rival": _rival(near, index),
    }


def _rival(near: Neighbourhood, index: int) -> float:
    """0 if every other answer's question is much further away, 1 if one is as near."""
    dissenting = near.dissenting(index)
    if near.entries[index].reviewed and not near.difference(index).remainder:
        dissenting = dissenting & [entry.reviewed for entry in near.entries]
    margin = near.similarity[index] - near.similarity[dissenting].max(initial=-1)
    return float(np.clip(1 - margin / WIDEST_MARGIN, 0, 1.5))


def is_reworded(difference: Difference) -> bool:
    return bool(difference.remainder or _inflected(difference))


def _inflected(difference: Difference) -> list[tuple[Term, Term]]:
    """Shared terms that match only by their stems, which "universe" and "university" would too."""
    return [
        (new, stored)
        for new, stored in difference.shared
        if new.text.rstrip("s") != stored.text.rstrip("s") and new.key[0] != "=" and new.kind != "number"
    ]


def meaning_evidence(near: Neighbourhood, index: int, vectors: VectorCache) -> dict[str, float]:
    """How far the words that differ are from meaning the same."""
    difference = near.difference(index)
    added, dropped = difference.replacements()
    inflected = _inflected(difference)
    words = sorted({_spelling(term) for term in (*added, *dropped, *(term for pair in inflected for term in pair))})
    vector = dict(zip(words, vectors.of(words), strict=True))

    def gap(term: Term, others: list[Term]) -> float:
        return 1 - max((float(vector[_spelling(term)] @ vector[_spelling(other)]) for other in others), default=0.3)

    gaps = [gap(term, dropped) for term in difference.added] + [gap(term, added) for term in difference.dropped]
    rarities = [max(5.5 - term.zipf, 0) for term in difference.remainder]
    distance = max(1 - near.entries[index].similarity, 0) if gaps else 0
    return {
        "distance": math.log1p(20 * distance),
        "distance_by_length": math.log1p(4 * distance * len(difference.new.terms)),
        "other_root": any(not any(_same_root(term, other) for other in dropped) for term in difference.added)
        or len(difference.dropped) > len(difference.added),
        "changes": math.log1p(len(gaps)),
        "phrase_gap": 1
        - float(unit(sum(vector[_spelling(t)] for t in added)) @ unit(sum(vector[_spelling(t)] for t in dropped)))
        if added and dropped
        else 0,
        "widest_gap": max(gaps, default=0),
        "gaps_by_rarity": math.log1p(float(np.dot(gaps, rarities))),
        "inflection_gap": max((gap(new, [stored]) for new, stored in inflected), default=0),
        "replaced": bool(gaps),
        "unbalanced": abs(len(difference.added) - len(difference.dropped)),
    }


def _same_root(first: Term, second: Term) -> bool:
    """Such as "renew" and "renewal"."""
    shared = len(commonprefix([first.text, second.text]))
    return shared >= max(4, min(len(first.text), len(second.text)) - 2)


def _spelling(term: Term) -> str:
    return term.raw.lower()
