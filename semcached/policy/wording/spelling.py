"""Respells a text after another: typos, words joined or split, and initials."""

import re
from collections.abc import Collection, Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

from semcached.policy.wording.frequency import WITH_RULES, fine_zipf, highest_zipf
from semcached.policy.wording.tokens import Token
from semcached.policy.wording.vocabulary import vocabulary

COMMONEST_TYPO = 3.2  # the word lists hold popular misspellings too
TYPO_GAP = 1.5  # how much rarer than the right word such a listed misspelling must be
RAREST_CORRECTION = 2.5
SHORTEST_GUESSED = 5
SHORTEST_WITH_TWO_SLIPS = 9
_SOUNDS = (
    ("ph", "f"),
    ("j", "g"),
    ("[cxz]", "s"),
    ("v", "b"),
    ("h", ""),
    ("(?<=[aou])e", ""),
    ("y", "i"),
    (r"(.)\1+", r"\1"),
)


def respell(tokens: Sequence[Token], models: Sequence[Sequence[Token]], language: str) -> Sequence[Token]:
    """`tokens` itself if nothing in it is another spelling of something in `models`."""
    if language not in WITH_RULES:
        return tokens
    known = {token.text: token for model in models for token in model if token.shape == "word"}
    result: list[Token] = []
    for token in tokens:
        if result and (joined := _joined(result[-1], token, known, language)):
            result[-1] = joined
        elif token.shape != "word" or token.text in known:
            result.append(token)
        elif right := _correction(token.text, known, language):
            result.append(known[right])
        else:
            result += _spelled_by_initials(token, models) or [token]
    return tokens if tuple(result) == tuple(tokens) else result


def _joined(first: Token, second: Token, known: dict[str, Token], language: str) -> Token | None:
    """Turns "data base" into "database", but not "in active" into "inactive"."""
    joined = known.get(first.text + second.text)
    if not joined or first.shape != "word" or first.text in vocabulary(language).prefixes:
        return None
    return None if first.text in known and second.text in known else joined


def _spelled_by_initials(token: Token, models: Sequence[Sequence[Token]]) -> Sequence[Token]:
    letters = token.text
    if not (3 <= len(letters) <= 5 and (token.raw.isupper() or highest_zipf(letters) < 4.3)):
        return ()
    for model in models:
        initials = "".join(part.text[0] if part.shape == "word" and len(part.text) > 3 else " " for part in model)
        if (start := initials.find(letters)) >= 0:
            return model[start : start + len(letters)]
    return ()


def _correction(word: str, known: Collection[str], language: str) -> str | None:
    rules = vocabulary(language)
    if len(word) < 3 or word in rules.words or not word.isalpha() or rules.stem_and_zipf(word)[1] >= COMMONEST_TYPO:
        return None
    for right, _, _ in process.extract(word, list(known), scorer=OSA.distance, score_cutoff=3, limit=3):
        if right.isalpha() and _is_typo(word, right, language):
            return right
    return None


def _is_typo(word: str, right: str, language: str) -> bool:
    """A real word is no typo, however near: "Palencia" is not "Valencia"."""
    slips = OSA.distance(word, right)
    swapped = slips == 1 and sorted(word) == sorted(right)
    typical = swapped or (len(right) >= 3 and _sound(word) == _sound(right))
    replaced = len(word) == len(right)
    if not typical and (
        len(right) < SHORTEST_GUESSED + replaced or slips > 1 + (len(right) >= SHORTEST_WITH_TWO_SLIPS)
    ):
        return False
    if differ_by_prefix(word, right, language):
        return False
    rarity, commonness = fine_zipf(word, language), fine_zipf(right, language)
    if language == "de" and re.sub("(?<=[aou])e", "", word) == right:  # an umlaut, spelled out
        return rarity < RAREST_CORRECTION
    if commonness < RAREST_CORRECTION or highest_zipf(word, with_rules=True) >= COMMONEST_TYPO + typical:
        return False
    dropped_letter = slips == 1 and len(word) < len(right)
    return not rarity or ((typical or dropped_letter) and commonness - rarity >= TYPO_GAP)


def _sound(word: str) -> str:
    for spelling, sound in _SOUNDS:
        word = re.sub(spelling, sound, word)
    return word


def differ_by_prefix(first: str, second: str, language: str) -> bool:
    """Such as "lock" and "unlock", or "overpaid" and "underpaid"."""
    prefixes = vocabulary(language).prefixes
    return first != second and not _roots(first, prefixes).isdisjoint(_roots(second, prefixes))


def _roots(word: str, prefixes: Sequence[str]) -> set[str]:
    return {word[len(prefix) :] for prefix in prefixes if word.startswith(prefix) and len(word) - len(prefix) >= 3}
