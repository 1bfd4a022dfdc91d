"""How common a word is, and so which language a text is in, from wordfreq's lists.

Frequencies are on the Zipf scale: 7 for "the", 4 for "refund", 2 for a rare name. The lists are read directly and
kept as sorted hashes, because wordfreq's own dictionaries take about 60 MB a language.
"""

import gzip
import importlib.util
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from operator import add
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from semcached.policy.wording.tokens import HAN, unaccented

WITH_RULES = ("en", "pt", "fr", "es", "de", "it")
# Known only so that they are not mistaken for one of the above.
WITHOUT_RULES = ("nl", "ca", "ro", "sv", "da", "nb", "pl", "cs", "sh", "hu", "fi", "tr", "id", "vi", "fil")
LATIN = WITH_RULES + WITHOUT_RULES
UNKNOWN = "und"

RAREST_LISTED = 1.8
RAREST_TELLING = 3.0  # rarer words say little about a text's language
RAREST_TELLING_WITHOUT_RULES = 3.7
UNLISTED = 2.5
LEAST_MEAN_ZIPF = 3.3  # below this, a text is in some language that has no list here
PRIOR = [60] + [30] * (len(WITH_RULES) - 1) + [-50] * len(WITHOUT_RULES)  # in hundredths, as the scores are

_HAN = re.compile(f"[{HAN}]")
_OTHER_SCRIPT = re.compile(f"[^\\W\\d\x00-\u024f{HAN}]")


class WordLists:
    """Several languages' lists in one table, so that one search finds a word in all of them."""

    def __init__(self, size: str, rarest: Mapping[str, float]) -> None:
        self._languages = list(rarest)
        hashes, hundredths = zip(*(_read_list(f"{size}_{name}", zipf) for name, zipf in rarest.items()), strict=True)
        columns = np.repeat(np.arange(len(hashes), dtype=np.int8), list(map(len, hashes)))
        order = np.argsort(np.concatenate(hashes))
        self._hashes, self._hundredths, self._columns = (
            values[order].data for values in (np.concatenate(hashes), np.concatenate(hundredths), columns)
        )

    def find(self, folded: str) -> dict[str, int]:
        """The word's frequency, in hundredths, in each language that lists it."""
        rows = range(bisect_left(self._hashes, hash(folded)), bisect_right(self._hashes, hash(folded)))
        return {self._languages[self._columns[row]]: self._hundredths[row] for row in rows}


def _read_list(name: str, rarest: float) -> tuple[NDArray[np.int64], NDArray[np.int16]]:
    package = importlib.util.find_spec("wordfreq")
    assert package and package.origin
    packed = gzip.decompress((Path(package.origin).parent / "data" / f"{name}.msgpack.gz").read_bytes())
    # After a header, bucket i holds the words of Zipf frequency 9 - i / 100.
    buckets = msgspec.msgpack.decode(packed, type=list[msgspec.Raw])[1 : round((9 - rarest) * 100) + 1]
    hashes = [_hashes(msgspec.msgpack.decode(bucket)) for bucket in buckets]
    hundredths = np.repeat(900 - np.arange(len(hashes), dtype=np.int16), list(map(len, hashes)))
    distinct, commonest = np.unique(np.concatenate(hashes), return_index=True)
    return distinct, hundredths[commonest]


def _hashes(words: list[str]) -> NDArray[np.int64]:
    return np.array([hash(unaccented(word)) for word in words], np.int64)


@cache
def _common_words(*languages: str) -> WordLists:
    rarest = {name: RAREST_TELLING_WITHOUT_RULES if name in WITHOUT_RULES else RAREST_TELLING for name in languages}
    return WordLists("small", rarest)


@cache
def _all_words(language: str) -> WordLists:
    return WordLists("large", {language: RAREST_LISTED})


def zipf(word: str, language: str) -> float:
    """0 for any word rarer than RAREST_TELLING."""
    if language == UNKNOWN:
        return 0.0
    lists = _common_words(*LATIN) if language in LATIN else _common_words(language)
    return lists.find(word).get(language, 0) / 100


def fine_zipf(word: str, language: str) -> float:
    """Tells a rare word from a misspelling, at the cost of loading a longer list."""
    return zipf(word, language) or _all_words(language).find(word).get(language, 0) / 100


@lru_cache(maxsize=8000)
def highest_zipf(word: str, *, with_rules: bool = False) -> float:
    """In any language written in Latin letters or, `with_rules`, in any of those that have rules."""
    return int(_scores(word)[: len(WITH_RULES) if with_rules else None].max()) / 100


@lru_cache(maxsize=8000)
def _scores(word: str) -> NDArray[np.int32]:
    found = _common_words(*LATIN).find(word)
    return np.array([found.get(language, 100 * UNLISTED) for language in LATIN], np.int32)


class Languages(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """How well each language explains a text."""

    script: str  # "latin", or the only language that the script allows
    scores: tuple[int, ...] = (0,) * len(LATIN)  # the sum of its words' frequencies, in hundredths
    words: int = 0

    @property
    def likeliest(self) -> str:
        if self.script != "latin":
            return self.script
        odds = list(map(add, self.scores, PRIOR))
        best = odds.index(max(odds))
        recognised = self.words < 3 or self.scores[best] / self.words > 100 * LEAST_MEAN_ZIPF
        return LATIN[best] if recognised and LATIN[best] in WITH_RULES else UNKNOWN

    def distance(self, other: "Languages") -> float:
        """The log-likelihood lost by supposing that both texts are in one language."""
        if self.script != other.script:
            return np.inf
        together: int = max(map(add, self.scores, other.scores))
        return (max(self.scores) + max(other.scores) - together) / 100


def identify(words: Iterable[str]) -> Languages:
    words = list(words)
    if not (text := "".join(words)).isascii():
        if _OTHER_SCRIPT.search(unaccented(text)):
            return Languages(UNKNOWN)
        if _HAN.search(text):
            return Languages("zh")
    scores = [_scores(part) for word in words for part in word.split("'")]
    return Languages("latin", tuple(np.add.reduce(scores).tolist()), len(scores)) if scores else Languages("latin")
