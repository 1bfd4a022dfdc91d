r"""The phrases that reading and admission look for, from one TOML file a language.

A file's `[words]` are comma-separated lists. Its `[patterns]` are regular expressions, one a line, in which
`<name>` stands for any entry of that file's list. All languages are tried on every text, after `fold`, so a
pattern has no capitals or punctuation, may be written with accents, and marks a clause's ends with ^ and $.
"""

import re
import tomllib
from functools import cache
from importlib.resources import files

from semcached.policy.wording.tokens import unaccented

_CLAUSE_END = re.compile(r"[.,;:!?…](?!\w)|[\n¿¡。、，？！：\"“”«»(){}\[\]]|[,;?!](?!\d)")
_JOINER = re.compile(r"['’`*_]|(?<!\d)-|-(?!\d)")
_LIST_NAME = re.compile(r"<(\w+)>")
_SHARED = {  # lists that every file may use
    "start": r"^(?:<lead> ){0,5}",
    "few": r"(?: \S+){0,3}?",
    "some": r"(?: \S+){0,8}?",
    "money": r"(?:r?\$|[£€¥₹]) ?\d[\d.,]*|\d[\d.,]* ?(?:[£€$]|eur\w*|usd|gbp|brl|chf|reais|doll?ar\w*|pounds|pesos)",
    "clock": r"\d\d?(?:[:h]\d\d| ?[ap]m)",
    "numeric_date": r"(?:\d\d?[/.]\d\d?[/.]\d{2,4}|\d{4}-\d\d-\d\d)",
}


def fold(text: str) -> str:
    """Lower-case words without accents, one clause a line."""
    clauses = _CLAUSE_END.split(_JOINER.sub(" ", unaccented(text.lower())))
    return "\n".join(" ".join(words) for clause in clauses if (words := clause.split()))


@cache
def words(name: str) -> frozenset[str]:
    """The entries of every language's list of this name."""
    return frozenset(entry for book in _books() for entry in _entries(book["words"].get(name, "")))


@cache
def pattern(name: str) -> re.Pattern[str]:
    """Matches wherever one of any language's patterns of this name does, on whole words."""
    lines = [
        _expand(line, book["words"])
        for book in _books()
        for line in book["patterns"].get(name, "").splitlines()
        if line
    ]
    # Not \b, which finds no boundary in scripts written without spaces.
    return re.compile(f"(?<![a-z0-9])(?:{'|'.join(lines)})(?![a-z0-9])", re.MULTILINE)


@cache
def _books() -> list[dict[str, dict[str, str]]]:
    paths = sorted((path for path in files(__name__).iterdir() if path.name.endswith(".toml")), key=str)
    return [tomllib.loads(unaccented(path.read_text("utf-8"))) for path in paths]


def _entries(listing: str) -> list[str]:
    return [entry.strip() for entry in listing.split(",") if entry.strip()]


def _expand(line: str, lists: dict[str, str]) -> str:
    def alternatives(name: re.Match[str]) -> str:
        return f"(?:{_expand(_SHARED.get(name[1]) or '|'.join(_entries(lists[name[1]])), lists)})"

    return _LIST_NAME.sub(alternatives, line)
