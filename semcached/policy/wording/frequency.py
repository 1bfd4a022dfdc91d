"""How common a word is, and so which language a text is in, from wordfreq's lists.

Frequencies are on the Zipf scale: 7 for "the", 4 for "refund", 2 for a rare name. The lists are read directly and
kept as sorted hashes, because wordfreq's own dictionaries take about 60 MB a language.
"""

import gzip
import importlib.util
import re
from collections.abc import Iterable
from functools import cache, lru_cache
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
PRIOR = np.array([0.6] + [0.3] * (len(WITH_RULES) - 1) + [-0.5] * len(WITHOUT_RULES), np.float32)

_SILENT: NDArray[np.float32] = np.zeros(len(LATIN), np.float32)
_HAN = re.compile(f"[{HAN}]")
_OTHER_SCRIPT = re.compile(f"[^\\W\\d\x00-\u024f{HAN}]")


class WordList:
    def __init__(self, name: str, rarest: float) -> None:
        package = importlib.util.find_spec("wordfreq")
        assert package and package.origin
        packed = gzip.decompress((Path(package.origin).parent / "data" / f"{name}.msgpack.gz").read_bytes())
        # After a header, bucket i holds the words of Zipf frequency 9 - i / 100.
        buckets = msgspec.msgpack.decode(packed, type=list[msgspec.Raw])[1 : round((9 - rarest) * 100) + 1]
        hashes = [_hashes(msgspec.msgpack.decode(bucket)) for bucket in buckets]
        ranks = np.repeat(np.arange(len(hashes), dtype=np.int16), list(map(len, hashes)))
        self._hashes, commonest = np.unique(np.concatenate(hashes), return_index=True)
        self._ranks = ranks[commonest]

    def zipf(self, folded: str) -> float:
        """0 for a word that is not listed."""
        key = hash(folded)
        index = int(self._hashes.searchsorted(key))
        return 9 - int(self._ranks[index]) / 100 if index < len(self._hashes) and self._hashes[index] == key else 0.0


def _hashes(words: list[str]) -> NDArray[np.int64]:
    return np.array([hash(word if word.isascii() else unaccented(word)) for word in words], np.int64)


@cache
def _common_words(language: str) -> WordList:
    return WordList(f"small_{language}", RAREST_TELLING_WITHOUT_RULES if language in WITHOUT_RULES else RAREST_TELLING)


@cache
def _all_words(language: str) -> WordList:
    return WordList(f"large_{language}", RAREST_LISTED)


def zipf(word: str, language: str) -> float:
    """0 for any word rarer than RAREST_TELLING."""
    return 0.0 if language == UNKNOWN else _common_words(language).zipf(word)


def fine_zipf(word: str, language: str) -> float:
    """Tells a rare word from a misspelling, at the cost of loading a longer list."""
    return zipf(word, language) or _all_words(language).zipf(word)


@lru_cache(maxsize=8000)
def zipf_by_language(word: str) -> NDArray[np.float32]:
    return np.array([zipf(word, language) or UNLISTED for language in LATIN], np.float32)


@lru_cache(maxsize=8000)
def highest_zipf(word: str) -> float:
    return float(zipf_by_language(word).max())


class Languages(msgspec.Struct, frozen=True, gc=False):
    """How well each language explains a text."""

    script: str  # "latin", or the only language that the script allows
    scores: NDArray[np.float32]
    words: int = 0
    best_score: float = 0

    @property
    def likeliest(self) -> str:
        if self.script != "latin":
            return self.script
        best = int((self.scores + PRIOR).argmax())
        recognised = self.words < 3 or self.scores[best] / self.words > LEAST_MEAN_ZIPF
        return LATIN[best] if recognised and LATIN[best] in WITH_RULES else UNKNOWN

    def distance(self, other: "Languages") -> float:
        """The log-likelihood lost by supposing that both texts are in one language."""
        if self.script != other.script:
            return np.inf
        return self.best_score + other.best_score - max((self.scores + other.scores).tolist())


def identify(words: Iterable[str]) -> Languages:
    words = list(words)
    text = "".join(words)
    if not text.isascii():
        if _OTHER_SCRIPT.search(unaccented(text)):
            return Languages(UNKNOWN, _SILENT)
        if _HAN.search(text):
            return Languages("zh", _SILENT)
    parts = [part for word in words for part in word.split("'")]
    scores = sum(map(zipf_by_language, parts), _SILENT)
    return Languages("latin", scores, len(parts), max(scores.tolist()))
