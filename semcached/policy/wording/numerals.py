"""Writes each number one way, so that "thirty", "30" and "XXX" compare equal."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from semcached.policy.wording.tokens import Token
from semcached.policy.wording.vocabulary import Vocabulary

ORDINAL = "th"
_ORDINAL_ENDINGS = frozenset({"st", "nd", "rd", "th", "o", "a", "e", "er", "ere", "eme"})
_ROMAN = re.compile("(?=..)(X{0,3})(IX|IV|V?I{0,3})")
_ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def with_numerals(tokens: Sequence[Token], vocabulary: Vocabulary) -> list[Token]:
    """A lone "one" stays a word, because it is as often an article or a pronoun."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        text, length = _read_number(tokens, index, vocabulary) if _opens_number(token, vocabulary) else ("", 1)
        if text:
            token = Token("number", text, " ".join(part.raw for part in tokens[index : index + length]))
        result.append(token)
        index += length
    return result


@lru_cache(maxsize=8000)
def _opens_number(token: Token, vocabulary: Vocabulary) -> bool:
    return bool(_read_number([token], 0, vocabulary)[0]) or token.text in vocabulary.numbers


def _read_number(tokens: Sequence[Token], start: int, vocabulary: Vocabulary) -> tuple[str, int]:
    token = tokens[start]
    if token.shape == "number":
        digits = _plain_digits(token.text, vocabulary.rules.thousands)
        following = tokens[start + 1] if start + 1 < len(tokens) else None
        if following and following.attached and following.text in _ORDINAL_ENDINGS and following.raw.islower():
            return digits + ORDINAL, 2
        scale = following and (
            1000 if following.attached and following.text == "k" else vocabulary.numbers.get(following.text)
        )
        if scale and scale >= 1000 and digits.isdecimal() and len(digits) < 10:
            return str(int(digits) * scale), 2
        return digits, 1
    if token.shape != "word":
        return "", 1
    if roman := _ROMAN.fullmatch(token.raw):
        return str(10 * len(roman[1]) + _ROMAN_UNITS.index(roman[2])), 1
    if token.text in vocabulary.ordinals:
        return f"{vocabulary.ordinals[token.text]}{ORDINAL}", 1
    return _read_words(tokens, start, vocabulary)


def _plain_digits(text: str, thousands: str) -> str:
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}([ {thousands}]\d{{3}})+([.,]\d\d?)?", text):
        text = text.replace(" ", "").replace(thousands, "")
    return text.replace(",", ".") if thousands == "." else text


def _read_words(tokens: Sequence[Token], start: int, vocabulary: Vocabulary) -> tuple[str, int]:
    values: list[int] = []
    total, length = None, 1
    for end in range(start, len(tokens)):
        word = tokens[end].text
        if values and word == vocabulary.rules.number_links and values[-1] >= 20:
            continue
        more = _word_values(word, vocabulary)
        longer = _total([*values, *more], vocabulary) if more else None
        if longer is None:
            break
        values, total, length = [*values, *more], longer, end - start + 1
    return ("", 1) if total is None or values == [1] else (str(total), length)


def _word_values(word: str, vocabulary: Vocabulary) -> list[int]:
    """A compound such as "vierundzwanzig" has several."""
    if word in vocabulary.numbers:
        return [vocabulary.numbers[word]]
    part, compound = _compounds(vocabulary)
    if not compound.fullmatch(word):
        return []
    values = [vocabulary.numbers[piece] for piece in part.findall(word)]
    return values if len(values) > 1 else []


@cache
def _compounds(vocabulary: Vocabulary) -> tuple[re.Pattern[str], re.Pattern[str]]:
    part = "|".join(sorted(vocabulary.numbers, key=len, reverse=True)) or "(?!)"
    return re.compile(part), re.compile(f"(?:(?:{part})(?:{vocabulary.rules.number_links})?){{2,9}}")


def _total(values: Sequence[int], vocabulary: Vocabulary) -> int | None:
    """None if the values are separate numbers, as in "two three"."""
    rules, thousands, group = vocabulary.rules, 0, 0
    for index, value in enumerate(values):
        tens_multiply = (rules.unspaced and value == 10) or (rules.counts_in_twenties and value == 20)
        room = 100 if group % 100 == 0 else 20 if rules.counts_in_twenties and group % 20 == 0 else 10
        tens_follow = rules.units_before_tens and group % 100 < 10 and value in range(20, 100, 10)
        fits = tens_follow or (group % 10 == 0 and value < room)
        if value >= 1000:
            thousands, group = thousands + (group or 1) * value, 0
        elif value == 100 and group < 100:
            group = (group or 1) * value
        elif tens_multiply and 0 < group % 100 < 10:
            group += group % 100 * (value - 1)
        elif index == 0 or (value and values[0] and (group == 0 or fits)):
            group += value
        else:
            return None
    return thousands + group
