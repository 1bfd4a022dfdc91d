"""Lines up two questions and finds what only one of them says."""

from itertools import accumulate, combinations

import msgspec

from semcached.policy.wording.spelling import respell
from semcached.policy.wording.terms import Term, Text, Wording, analyse

SAME_LANGUAGE = 1.5  # the greatest Languages.distance; loanwords and names account for this much


class Difference(msgspec.Struct):
    language: str
    same_language: bool
    new: Wording
    stored: Wording
    shared: list[tuple[Term, Term]]  # the new question's term and the stored one's, in the new question's order
    places: list[int]  # where each shared term stands in the stored question
    added: list[Term]
    dropped: list[Term]
    light: tuple[list[Term], list[Term]]  # added and dropped words that say little: "get", "way"

    @property
    def remainder(self) -> list[Term]:
        return self.added + self.dropped

    def replacements(self) -> tuple[list[Term], list[Term]]:
        """Added and dropped terms, with any light word that stands where the other question has a term."""
        added, dropped = self._slots(self.new, self.added), self._slots(self.stored, self.dropped)
        light_added = [term for term in self.light[0] if self._slots(self.new, [term]) & dropped]
        light_dropped = [term for term in self.light[1] if self._slots(self.stored, [term]) & added]
        return self.added + light_added, self.dropped + light_dropped

    def _slots(self, wording: Wording, terms: list[Term]) -> set[int]:
        """How many shared terms come before each."""
        shared = {id(term) for pair in self.shared for term in pair}
        before = accumulate(id(term) in shared for term in wording.terms)
        return {count for term, count in zip(wording.terms, before, strict=True) if term in terms}

    @property
    def is_word_for_word(self) -> bool:
        """Nothing differs but spelling, synonyms and filler."""
        new, stored = self.new, self.stored
        same_grammar = (new.asks, new.modes, new.tenses) == (stored.asks, stored.modes, stored.tenses)
        same_roles = all(ours.role == theirs.role for ours, theirs in self.shared)
        return same_grammar and same_roles and not self.remainder and self.places == sorted(self.places)

    @property
    def is_verbatim(self) -> bool:
        """The same words in the same order, but for courtesies and the spelling of numbers."""
        same_words = all(ours.text == theirs.text or ours.kind == "number" for ours, theirs in self.shared)
        return same_words and not any(self.light) and self.is_word_for_word

    def inversions(self) -> list[tuple[int, int]]:
        """Pairs of indices into `shared` that changed places, where no preposition, "and" or comma explains it."""
        if self.places == sorted(self.places):
            return []
        return [
            (first, second)
            for first, second in combinations(range(len(self.shared)), 2)
            if self.places[first] > self.places[second] and not self._free_to_move(first, second)
        ]

    def _free_to_move(self, first: int, second: int) -> bool:
        (new_first, stored_first), (new_second, stored_second) = self.shared[first], self.shared[second]
        if new_first.clause != new_second.clause or stored_first.clause != stored_second.clause:
            return True
        joined_in_new = any(term.link for term, _ in self.shared[first + 1 : second + 1])
        between = self.stored.terms[self.places[second] + 1 : self.places[first] + 1]
        if joined_in_new and any(term.link for term in between):
            return True
        return any(new.role and new.role == stored.role for new, stored in (self.shared[first], self.shared[second]))

    def in_words(self) -> str:
        sides = (("adds", self.added), ("lacks", self.dropped))
        parts = [f"{verb} {quoted(terms)}" for verb, terms in sides if terms]
        return " and ".join(parts) or "has the same terms"


def quoted(terms: list[Term]) -> str:
    return ", ".join(f'"{term.raw[:40]}"' for term in terms[:5]) + "..." * (len(terms) > 5)


def compare(new: Text, stored: Text) -> Difference:
    same_language = new.languages.distance(stored.languages) <= SAME_LANGUAGE
    language = new.language if new.languages.words >= stored.languages.words else stored.language
    plain = _line_up(_in(new, language), _in(stored, language), language, same_language)
    if not (same_language and plain.remainder):
        return plain
    new_tokens = respell(new.tokens, [stored.tokens], language)
    stored_tokens = respell(stored.tokens, [new_tokens], language)
    if new_tokens is new.tokens and stored_tokens is stored.tokens:
        return plain
    return _line_up(analyse(new_tokens, language), analyse(stored_tokens, language), language, same_language)


def _in(text: Text, language: str) -> Wording:
    return text.wording if text.language == language else analyse(text.tokens, language)


def _line_up(new: Wording, stored: Wording, language: str, same_language: bool) -> Difference:
    unclaimed = dict(enumerate(stored.terms))
    shared, places, added = [], [], []
    for term in new.terms:
        place = next((at for at, other in unclaimed.items() if other.key == term.key or other.text == term.text), None)
        if place is None:
            added.append(term)
        elif (other := unclaimed.pop(place)).kind != "light":
            shared.append((term, other))
            places.append(place)
    added, dropped = _unsaid(added, stored), _unsaid(list(unclaimed.values()), new)
    return Difference(
        language,
        same_language,
        new,
        stored,
        shared,
        places,
        added=[term for term in added if term.kind != "light"],
        dropped=[term for term in dropped if term.kind != "light"],
        light=([term for term in added if term.kind == "light"], [term for term in dropped if term.kind == "light"]),
    )


def _unsaid(terms: list[Term], other: Wording) -> list[Term]:
    """Saying a word twice adds nothing, and "1 day" is "a day"."""
    return [
        term
        for term in terms
        if not (term.key == "1" and other.says_one)
        and (term.kind in ("number", "symbol") or term.key not in other.keys)
    ]
