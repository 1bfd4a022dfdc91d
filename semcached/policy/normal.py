"""The normal form of a question: what may differ between two askings of it, and what may not."""

import re
import unicodedata

from semcached.policy.phrasebook import words
from semcached.policy.wording.tokens import unaccented

QUOTED = re.compile(
    r"""`[^`]+`|"[^"]+"|“[^“”]+”|„[^„“”]+[“”]|«[^«»]+»|「[^「」]+」|(?<!\w)['‘](?:[^'‘’]|(?<=\w)['’](?=\w))+['’](?!\w)"""
)
# Flags, operators, calls, escapes, variables, format codes and paths: beside these, any letter's case may count.
TECHNICAL = re.compile(
    r"(?<![^\s(\[])(?:--?|[/.:+])[A-Za-z]|[=\\|^~<>]|\w[(\[_]\w|\w\(\)|[$%][A-Za-z{]|://|\w/\w+[/.]\w"
)
# Symbols whose case sets the size: milli or mega, bits or bytes.
UNITS = frozenset(
    [f"m{unit}" for unit in ("w", "wh", "v", "hz", "pa", "j", "n", "m", "g", "s", "l", "ω", "ah")]
    + [f"{prefix}{unit}" for prefix in "kmgt" for unit in ("b", "ib", "bps", "bit")]
)
ONE_LETTER_WORDS = frozenset("aeiouyàéèвиксуоая")

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BLANK = re.compile(rf"(?:\s|{_INVISIBLE.pattern})*+")
# Ligatures and width variants only. The rest of NFKC would turn x² into x2.
_VARIANT = re.compile("[\ufb00-\ufb06\uff01-\uff9f]+")
_TYPOGRAPHY = str.maketrans("‘’ʼ“”„‐‑", "'''\"\"\"--", "¿¡")
_CLOSERS = "?!.…。؟।"
_WORD_OR_QUOTATION = re.compile(
    rf"({QUOTED.pattern}|(?:[a-z]++ )++)|[^\W_]+(?:'[^\W_]+)*"
)  # lower-case runs go at once
_OPENING_WORD = re.compile(r"\A[^\W\d_][a-zà-ÿ']+(?= [^\W\d_])")
_SPELT_WITH_CASE = re.compile(r"[a-z]{2,}[A-Z][a-z]|[a-z][A-Z]$|(?=.*\d)(?=.*[a-z]).+[A-Z]")
_TAKES_FACTORIAL = re.compile(r"(?:[\d)]|(?<![\w'])[a-zA-Z])$")


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def tidy(text: str) -> str:
    """One Unicode form and single spaces."""
    if not text.isascii():
        text = _VARIANT.sub(lambda run: unicodedata.normalize("NFKC", run[0]), _INVISIBLE.sub("", text))
        text = unicodedata.normalize("NFC", text)
    return " ".join(text.split())


def normal_form(tidied: str) -> str:
    text = _without_closing(tidied if tidied.isascii() else tidied.translate(_TYPOGRAPHY).strip()) or tidied
    if TECHNICAL.search(text):
        return _OPENING_WORD.sub(lambda word: word[0].lower(), text)
    deliberate = any(word.islower() for word in text.split())  # neither shouted nor in title case
    return _WORD_OR_QUOTATION.sub(lambda word: word[0] if _keeps_case(word, deliberate) else word[0].lower(), text)


def _without_closing(text: str) -> str:
    body = text.rstrip(_CLOSERS)
    closing, detached, body = text[len(body) :], body.endswith(" "), body.rstrip()
    if not (body and closing):
        return text
    if closing[0] == "!" and _TAKES_FACTORIAL.search(body):
        return body + closing.rstrip(_CLOSERS.replace("!", ""))
    if body[-1].isdigit() and closing.startswith(("...", "…")):  # 0.999...
        return body + "..."
    if detached:  # `git add .`, `what is ??`
        last_word = unaccented(body.rpartition(" ")[2].lower())
        is_subject = closing.rstrip("?") in (".", "..") or last_word in words("wants_object")
        return text if is_subject else body
    is_operator = body[-1] in "$\\*+^&|/=<>_:(-" and not body.endswith("++")  # `$?`, `.*?`
    return text if is_operator else body


def _keeps_case(match: re.Match[str], deliberate: bool) -> bool:
    word = match[0]
    letters = word.lstrip("0123456789")
    if match[1] or letters.lower() in UNITS or _SPELT_WITH_CASE.match(word):
        return True
    before = match.string[max(match.start() - 2, 0) : match.start()]
    stands_out = deliberate and bool(before) and before[0] not in _CLOSERS
    if len(letters) != 1:
        return (stands_out or (deliberate and word.isupper())) and unaccented(word) in words("capitalised")
    if letters.lower() in ONE_LETTER_WORDS and letters == word:
        return stands_out and word != "I"
    return not match.string.startswith("-", match.end())  # a symbol, unless as in "E-mail" or "T-shirt"
