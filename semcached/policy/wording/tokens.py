"""Splits a text into words, numbers, symbols and clause breaks."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

import msgspec

Shape = Literal["word", "number", "symbol", "mark", "break"]


class Token(msgspec.Struct, frozen=True, array_like=True, gc=False):
    shape: Shape
    text: str  # a word is folded; a symbol keeps its letter case
    raw: str
    attached: bool = False  # follows a digit with no space between


HAN = "\u3400-\u9fff"
# \w leaves out combining marks, without which Indic, Thai and Arabic words fall apart.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0971-\u0dff\u0e31-\u0e4e"
_LETTER = rf"(?:[^\W\d_{HAN}]|[{_MARKS}])"
_TOKEN = re.compile(
    rf"""
      [ ]*+ (?:  (?#spaces go at once, so that no shape is tried on them)
      (?P<plain> (?<!\d) [A-Za-z]++ (?=[ ,?!]) )  (?#most words, which need not try the rest)
    | (?P<symbol>
          https?://\S*[^\s.,?!)] | [\w.+-]{{1,64}}@[\w-]+\.[\w.]*\w
        | `[^`]{{1,80}}`
        | (?<![^\s(\["']) (?: --?[A-Za-z] | [.\\%$@#/~:][A-Za-z_] ) (?:[\w./-]*\w)?  (?#flags, paths and escapes)
        | (?<=\s) (?: \?[?.] | ["'] | :: ) (?=\s+\w)
        | \$ [?!$#@*]
        | (?<![A-Za-z]) [A-Za-z]+ (?: \+\+ | \# )
        | (?<![A-Za-z0-9]) [A-Za-z0-9]* _ [A-Za-z0-9_]*
      )
    | (?P<number> (?: (?<![^\s(])[-−.] )? \d+ (?: [.,:]\d+ | [ ]\d{{3}}(?!\d) )* )
    | (?P<word>
          [Rr]\$ | (?<!\S) (?: w/o | [wpcs]/(?=\s) )
        | [{HAN}]+
        | {_LETTER}+ (?: '{_LETTER}+ )* (?: -?\d+ (?: \.\d+ )* [A-Za-z]* )?
      )
    | (?P<joint> (?<=[^\W\d]) - (?=\w) | (?<=[^\W\d]{{2}}) / (?=\w) | (?<=\d) - (?=[^\W\d]{{2}}) | ["'«»“”„「」] )
    | (?P<smiley> [:;]-?[)D](?!\w) | [🙂😊😀😃😄😁😅😉🙏👍👋❤☺]\ufe0f? )
    | (?P<mark> (?<=\s) [,.;:?!] (?=\s+\w) | \(\) | \[\] )
    | (?P<break> [,.;:?!¿¡()。、؟،।–—\n] (?!=) | (?<=[^\W\d]\s) - (?=\s[^\W\d]{{2}}) )
    | (?P<operator> [<>=!&|*+/:?^~-]+ | \S )
    | \s | \Z )  (?#no token; failing instead would try a run of spaces again from each one)
    """,
    re.VERBOSE,
)
_ACCENTS = dict.fromkeys(range(0x300, 0x370)) | {ord("œ"): "oe", ord("æ"): "ae"}
_LATIN = re.compile("[\x00-\u024f]*")
_APOSTROPHES = str.maketrans("’‘´ʼ", "''''")
_POWERS = re.compile("[⁰¹²³⁴-⁹]+")


def unaccented(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFD", text).translate(_ACCENTS)


def fold(word: str) -> str:
    """Lower case, and for Latin letters no accents."""
    lower = word.casefold()
    return unaccented(lower) if _LATIN.fullmatch(lower) else lower


def tokenise(text: str) -> tuple[Token, ...]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _POWERS.sub(r"^\g<0>", text.translate(_APOSTROPHES)))
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        raw = match[0].lstrip(" ")
        match match.lastgroup:
            case "plain":
                tokens.append(word_token(raw))
            case "word":
                start = match.start("word")
                tokens.append(word_token(raw, attached=text[start - 1 : start].isdigit()))
            case "number" | "mark" | "break" as shape:
                tokens.append(Token(shape, raw, raw))
            case "smiley":
                tokens.append(Token("mark", raw, raw))
            case "symbol" | "operator":
                tokens.append(Token("symbol", _symbol_text(raw), raw))
    return tuple(tokens)


@lru_cache(maxsize=8000)
def word_token(raw: str, *, attached: bool = False) -> Token:
    return Token("word", fold(raw).replace("-", ""), raw, attached)


def _symbol_text(raw: str) -> str:
    """C++ is c++, but -R is not -r."""
    return raw.lower() if raw.endswith(("++", "#")) else raw.strip("`") or raw
