"""What a language's words do, loaded from its file in languages/."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import msgspec

from semcached.policy.wording.frequency import UNKNOWN, zipf
from semcached.policy.wording.tokens import fold, tokenise

Phrase = tuple[str, ...]
CLAUSE_START = "^"
LISTED = "="  # opens the key of a listed meaning, so that no stem can equal it
SHORTEST_STEM = 3
SHORTEST_LISTED_STEM = 4  # shorter stems collide: "car" and "care"
INFINITIVES = ("ar", "er", "ir", "are", "ere", "ire", "en")


class LanguageFile(msgspec.Struct, forbid_unknown_fields=True):
    endings: str = ""
    opposite_prefixes: str = ""
    past_endings: str = ""
    price: str = ""
    thousands: str = "."
    capitalises_nouns: bool = False
    unspaced: bool = False
    counts_in_twenties: bool = False
    units_before_tens: bool = False
    courtesy: str = ""
    numbers: str = ""
    ordinals: str = ""
    number_links: str = ""
    units: str = ""
    times: str = ""
    opposites: str = ""
    synonyms: str = ""
    short: dict[str, str] = {}
    grammar: dict[str, str] = {}


class Sense(NamedTuple):
    """`use` is "unit", "time", "word", or a grammar key's first part; `key` names the meaning."""

    use: str
    key: str


class Vocabulary:
    def __init__(self, language: str) -> None:
        common = _read_file("common")
        self.language = language
        self.rules = rules = LanguageFile() if language == UNKNOWN else _read_file(language)
        self.short = {word: tuple(long.split()) for word, long in rules.short.items()}
        self.courtesy = {self._folded(entry) for entry in _entries(f"{common.courtesy},{rules.courtesy}")}
        self.courtesy_words = {word for phrase in self.courtesy for word in phrase}
        self.numbers, self.ordinals = _values(rules.numbers), _values(rules.ordinals)
        self.past_endings = tuple(rules.past_endings.split())
        self.price = LISTED + fold(rules.price) if rules.price else None
        self.prefixes = ("", *rules.opposite_prefixes.split())
        self.rivals: dict[str, set[str]] = defaultdict(set)
        self._endings = sorted(rules.endings.split(), key=len, reverse=True)
        self._senses: dict[Phrase, Sense] = {}
        self._inflected: dict[Phrase, Sense] = {}
        self._accented: dict[str, Sense] = {}
        if language != UNKNOWN:
            for source in (common, rules):
                self._add_groups(source.units, "unit")
                self._add_groups(source.times, "time")
                self._add_groups(source.opposites, "word")
                self._add_groups(source.synonyms, "word")
            self._add_grammar(common.grammar)
            self._add_grammar(rules.grammar)
        self.words = {word for phrase in self._senses for word in phrase} | self.courtesy_words
        self._reach: dict[Phrase, int] = defaultdict(int)  # the longest phrase that opens with two stems
        for phrase in self._senses:
            words = phrase[1:] if phrase[0] == CLAUSE_START else phrase
            opening = tuple(map(self.stem, words[:2]))
            self._reach[opening] = max(self._reach[opening], len(words))

    def stem(self, word: str) -> str:
        for ending in self._endings:
            if word.endswith(ending) and not word.endswith("ss") and len(word) - len(ending) >= SHORTEST_STEM:
                word = word[: -len(ending)]
                break
        doubled = len(word) > SHORTEST_STEM and word[-1] == word[-2] and word[-1].isalpha()
        return word[:-1] if doubled and (word[-1] not in "ls" or len(word) > 5) else word

    @lru_cache(maxsize=8000)  # noqa: B019  # a vocabulary lasts as long as the process
    def stem_and_zipf(self, word: str) -> tuple[str, float]:
        return self.stem(word), zipf(word, self.language)

    def match(self, words: Phrase, stems: Phrase, start: int, *, opens_clause: bool) -> tuple[Sense | None, int]:
        """The sense and length of the longest listed phrase at `start`."""
        pair = stems[start : start + 2]
        for end in range(min(start + self._reach.get(pair, 1), len(words)), start, -1):
            phrase = words[start:end]
            sense = (opens_clause and self._senses.get((CLAUSE_START, *phrase))) or self._senses.get(phrase)
            if sense := sense or self._inflected.get(stems[start:end]):
                return sense, end - start
        return None, 1

    def by_accent(self, raw: str) -> Sense | None:
        """Tells "é" from "e" and "où" from "ou"."""
        return self._accented.get(raw.lower())

    def spelled_out(self, word: str) -> Phrase | None:
        """The words that a contraction or a chat abbreviation stands for."""
        if "'" not in word:
            return self.short.get(word)
        if long := self.short.get(word) or self.short.get(word.replace("'", "")):
            return long
        head, _, tail = word.partition("'")
        if word.endswith("n't"):
            return word[:-3], "not"
        return *self.short.get(f"{head}'", (head,)), *self.short.get(f"'{tail}", tuple(tail.split("'")))

    def _folded(self, entry: str) -> Phrase:
        words = [token.text for token in tokenise(entry)]
        return tuple(fold(part) for word in words for part in self.spelled_out(word) or (word,))

    def _add_groups(self, lines: str, use: str) -> None:
        for line in lines.strip().splitlines():
            keys = {self._add_synonyms(list(map(self._folded, _entries(group))), use) for group in line.split("|")}
            for key in keys:
                self.rivals[key] |= keys - {key}

    def _add_synonyms(self, phrases: list[Phrase], use: str) -> str:
        sense = self._senses.get(phrases[0]) or Sense(use, LISTED + " ".join(phrases[0]))
        for phrase in phrases:
            self._senses.setdefault(phrase, sense)
            stems = tuple(map(self.stem, phrase))
            infinitive = self.language != "en" and phrase[0][len(stems[0]) :] in INFINITIVES
            if infinitive or len("".join(stems)) >= SHORTEST_LISTED_STEM:
                self._inflected.setdefault(stems, sense)
            elif len(phrase[0]) >= SHORTEST_STEM:
                self._senses.setdefault((*phrase[:-1], phrase[-1] + "s"), sense)
        return sense.key

    def _add_grammar(self, grammar: dict[str, str]) -> None:
        plain: dict[Phrase, Sense] = {}
        for name, entries in grammar.items():
            use, _, key = name.partition(".")
            for entry in _entries(entries):
                anchor = (CLAUSE_START,) if entry.startswith(CLAUSE_START) else ()
                phrase = (*anchor, *self._folded(entry.removeprefix(CLAUSE_START)))
                self._senses[phrase] = Sense(use, key)
                if entry.isascii():
                    plain[phrase] = Sense(use, key)
                elif len(phrase) == 1:
                    self._accented[entry] = Sense(use, key)
        self._senses |= plain


@cache
def vocabulary(language: str) -> Vocabulary:
    return Vocabulary(language)


def _read_file(name: str) -> LanguageFile:
    text = (files(__package__) / "languages" / f"{name}.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), LanguageFile)


def _entries(text: str) -> Iterator[str]:
    return filter(None, re.split(r"\s*,\s*", text.strip()))


def _values(text: str) -> dict[str, int]:
    return {fold(word): int(value) for word, value in map(str.split, _entries(text))}
