"""Reduces a text to its terms: the words that carry meaning, with what the grammar says about each."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from semcached.policy.wording.frequency import UNKNOWN, Languages, identify
from semcached.policy.wording.numerals import with_numerals
from semcached.policy.wording.tokens import Token, tokenise
from semcached.policy.wording.vocabulary import LISTED, Sense, Vocabulary, vocabulary
from semcached.policy.wording.words import plain_words, without_courtesy

Kind = Literal["word", "light", "name", "number", "unit", "time", "symbol"]


class Term(msgspec.Struct, array_like=True, gc=False):
    key: str  # equal for inflections and listed synonyms
    text: str  # folded
    raw: str
    kind: Kind
    zipf: float
    clause: int
    position: int  # of its first word
    role: str = ""  # the preposition that governs it: "from", "to"...
    owner: str = ""  # "first" for "my"
    link: str = ""  # "and" or "or", if one joins it to the term before
    conditional: bool = False  # inside an "if" clause

    @property
    def is_listed(self) -> bool:
        """Whether its language's file gives its meaning."""
        return self.key.startswith(LISTED)


class Wording(msgspec.Struct, array_like=True, gc=False):
    terms: tuple[Term, ...]
    keys: frozenset[str]
    asks: frozenset[str]  # "why", "how"...
    modes: frozenset[str]  # "can", "must", "should"
    tenses: frozenset[str]
    negated: tuple[str, ...]  # for each negation, the key of the term that it bears on
    persons: tuple[str, ...]  # pronouns, in order
    asides: frozenset[str]  # lone marks and dangling grammar words, which may be the point: "log on", "what is ;"
    instructions: frozenset[str]
    says_one: bool
    acted_on: bool  # something does it to "me"
    reply: str  # "yes" or "no", if it opens with one


def analyse(tokens: Sequence[Token], language: str) -> Wording:
    rules = vocabulary(language)
    words = without_courtesy(plain_words(tokens, rules), rules)
    return _Reader(with_numerals(words, rules), rules).read()


class _Reader:
    """One pass from left to right. Grammar words leave a note that the next term picks up."""

    def __init__(self, tokens: Sequence[Token], rules: Vocabulary) -> None:
        self.tokens, self.rules = tokens, rules
        self.texts = tuple([token.text for token in tokens])
        self.stems = tuple([rules.stem_and_zipf(text)[0] for text in self.texts])
        words = [token.raw for token in tokens if token.shape == "word" and len(token.raw) > 2]
        self.case_tells = sum(word[0].isupper() for word in words[1:]) <= 0.7 * len(words[1:]) or len(words) < 3
        self.terms: list[Term] = []
        self.noted: dict[str, list[str]] = {use: [] for use in ("ask", "mode", "tense", "person", "reply", "concord")}
        self.pending: dict[str, str] = {}
        self.negated: list[str] = []
        self.instructions: list[str] = []
        self.asides: list[str] = []
        self.acted_on = False
        self.clause, self.clause_start, self.conditional, self.says_one = 0, 0, False, False

    def read(self) -> Wording:
        index = 0
        while index < len(self.tokens):
            index += self._step(index)
        self._end_clause(index)
        keys, asks = frozenset(term.key for term in self.terms), set(self.noted["ask"])
        if self.rules.price in keys:
            asks -= {"amount", "whether"}
        if len(asks) > 1:
            asks.discard("whether")
        opens_with_no = self.texts[1:2] in ((",",), (".",), ("!",)) and self._sense(0)[0] == Sense("negation", "")
        return Wording(
            terms=tuple(self.terms),
            keys=keys,
            asks=frozenset(asks),
            modes=frozenset(self.noted["mode"]),
            tenses=frozenset(self.noted["tense"]),
            negated=tuple(self.negated or self.noted["concord"][:1]),
            persons=tuple(self.noted["person"]),
            asides=frozenset(self.asides),
            instructions=frozenset(self.instructions),
            says_one=self.says_one,
            acted_on=self.acted_on,
            reply="no" if opens_with_no else "".join(self.noted["reply"][:1]),
        )

    def _sense(self, index: int) -> tuple[Sense | None, int]:
        sense, length = self.rules.match(self.texts, self.stems, index, opens_clause=index == self.clause_start)
        return (self.rules.by_accent(self.tokens[index].raw) if length == 1 else None) or sense, length

    def _step(self, index: int) -> int:
        """Reads the token or phrase at `index`, and returns its length."""
        token = self.tokens[index]
        if token.shape in ("break", "mark"):
            self.asides += [token.text] * (token.shape == "mark")
            self._end_clause(index + 1)
            return 1
        sense, length = self._sense(index)
        if token.shape == "number" and length == 1:
            self._add(index, 1, "number", token.text)
        elif token.text == "am" and index and self.tokens[index - 1].shape == "number" and self.rules.language == "en":
            self._add(index, 1, "time", token.text)
        elif sense and sense.use in ("word", "unit", "time"):
            self._add(index, length, sense.use, sense.key)  # type: ignore[arg-type]
        elif token.shape == "symbol" and not sense:
            self._add(index, 1, "symbol", token.text)
        elif length == 1 and self._is_label(index) and not (sense and sense.use in ("negation", "person")):
            self._add(index, 1, "name", token.text)
        elif sense:
            self._note(sense, index, length)
        elif self.rules.numbers.get(token.text) == 1:
            self.says_one = True
            self.asides += [token.text] * self._ends_clause(index + 1)
        else:
            self._add(index, 1, "word", self.stems[index])
        return length

    def _is_label(self, index: int) -> bool:
        """A word that only looks like grammar: "IT", "vitamin A", "hepatitis e"."""
        raw = self.tokens[index].raw
        if raw.isupper() and self.case_tells and len(raw) <= 3 and raw != "OK":
            return len(raw) > 1 or index > self.clause_start
        return len(raw) == 1 and raw.isascii() and self._ends_clause(index + 1)

    def _ends_clause(self, index: int) -> bool:
        return index == len(self.tokens) or self.tokens[index].shape == "break"

    def _note(self, sense: Sense, index: int, length: int) -> None:
        use, key = sense
        if use == "condition" or (sense == ("ask", "when") and self.noted["ask"] and index > self.clause_start):
            self._end_clause(index + length)
            self.conditional = True
        elif use in ("light", "instruction", "particle"):
            self.instructions += [self.stems[index]] * (use == "instruction")
            self._add(index, length, "light" if use == "light" else "word", LISTED + key if key else self.stems[index])
        elif use == "negation":
            self.negated.append("")
        elif sense == ("person", "object"):
            self.noted["person"].append("first")
            self.acted_on |= any(term.clause == self.clause and term.kind != "light" for term in self.terms)
        elif use in self.noted:
            self.noted[use].append(key)
        else:
            self.pending[use] = key
        if sense == ("ask", "whether"):
            self.noted["tense"].append("present")
        self.says_one |= use == "article"
        if use in ("role", "filler", "condition") and length == 1 and self._dangles(index, use):
            self.asides.append(self.texts[index])

    def _dangles(self, index: int, use: str) -> bool:
        """It governs nothing: "log on", or "for" in "how to use for in Python"."""
        if self._ends_clause(index + 1):
            return True
        following, _ = self._sense(index + 1)
        return use != "filler" and following is not None and following.use == "role"

    def _add(self, index: int, length: int, kind: Kind, key: str) -> None:
        token, language = self.tokens[index], self.rules.language
        frequency = self.rules.stem_and_zipf(token.text)[1]
        if kind == "word" and not key.startswith(LISTED) and self._is_name(index):
            kind = "name"
        if language == UNKNOWN and kind != "symbol":
            key = token.raw.casefold()  # an accent may be all that tells two of its words apart
        text, raw = token.text, token.raw
        if length > 1:
            text = " ".join(self.texts[index : index + length])
            raw = " ".join(part.raw for part in self.tokens[index : index + length])
        term = Term(key, text, raw, kind, frequency, self.clause, index, conditional=self.conditional)
        if kind != "light":
            take = self.pending.pop
            term.role, term.owner, term.link = take("role", ""), take("owner", ""), take("join", "")
            if term.link and not term.role and self.terms:
                term.role = self.terms[-1].role
            self._negate(key)
        self.terms.append(term)

    def _negate(self, key: str) -> None:
        """Gives each negation that has no term yet this one."""
        if self.negated:
            self.negated = [negated or key for negated in self.negated]

    def _is_name(self, index: int) -> bool:
        raw = self.tokens[index].raw
        if any(map(str.isdigit, raw)) or (len(raw) == 1 and raw.isascii()):
            return True
        capitalised = raw[0].isupper() and index > self.clause_start and not self.rules.rules.capitalises_nouns
        return self.case_tells and (capitalised or raw[1:] != raw[1:].lower())

    def _end_clause(self, next_start: int) -> None:
        self._negate(next((term.key for term in reversed(self.terms) if term.kind != "light"), "-"))
        self.pending.clear()
        self.clause, self.clause_start, self.conditional = self.clause + 1, next_start, False


class Text(msgspec.Struct, array_like=True, gc=False):
    """A text and its analysis in one language."""

    tokens: tuple[Token, ...]
    languages: Languages
    language: str
    wording: Wording


def read(text: str, language: str = "") -> Text:
    """In its own likeliest language, unless told another."""
    tokens = tokenise(text)
    languages = identify(token.text for token in tokens if token.shape == "word")
    language = language or languages.likeliest
    return Text(tokens, languages, language, analyse(tokens, language))
