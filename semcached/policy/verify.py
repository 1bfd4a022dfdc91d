"""Decides whether a stored answer also answers a new question."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

NEIGHBOURS = 24
GREETINGS = frozenset({"hi", "hello", "please", "thanks", "oi", "olá", "obrigado", "bonjour", "merci", "hola", "hallo"})


class Neighbour(msgspec.Struct):
    """A live stored entry of the same scope."""

    id: int
    question: str
    answer: str
    reviewed: bool
    similarity: float
    vector: Vector
    notes: bytes | None
    rejected: tuple[str, ...] = ()


class Verdict(msgspec.Struct):
    served: bool
    candidate: Neighbour | None
    code: str
    detail: str
    risk: float
    near_miss: bool = False


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"-\w+|\w+|[^\w\s,.?!]", text) if word.lower() not in GREETINGS]


def _key(text: str) -> list[str]:
    return [word if word.startswith("-") else word.lower() for word in _words(text)]


class Verifier:
    """May be shared between threads."""

    notes_version = 0

    def __init__(self, embed: Callable[[Sequence[str]], Vector], model: str, calibrated: bool = False) -> None:
        self._embed = embed

    def study(self, question: str, answer: str) -> bytes:
        return self._embed([answer])[0].astype(np.float16).tobytes()

    def verify(
        self,
        question: str,
        vector: Vector,
        neighbours: Sequence[Neighbour],
        *,
        max_risk: float,
        min_similarity: float = 0.0,
    ) -> Verdict:
        if not neighbours:
            return Verdict(False, None, "no_neighbours", "nothing is stored in this scope", 1.0)
        nearest = neighbours[0]
        detail = f"nearest is {nearest.question!r} at {nearest.similarity:.2f}"
        if nearest.similarity < min_similarity:
            return Verdict(False, nearest, "below_min_similarity", detail, 1.0)
        if _key(question) in map(_key, nearest.rejected):
            return Verdict(False, nearest, "rejected_match", detail, 1.0)
        if _key(question) == _key(nearest.question) and max_risk >= 0.001:
            return Verdict(True, nearest, "verified", detail, 0.001)
        return Verdict(False, nearest, "low_confidence", detail, 0.5, near_miss=True)

    def compare_answers(self, served: str, fresh: str) -> Literal["agree", "unclear", "disagree"]:
        first, second = self._embed([served, fresh])
        return "agree" if first @ second > 0.8 else "disagree" if first @ second < 0.5 else "unclear"
