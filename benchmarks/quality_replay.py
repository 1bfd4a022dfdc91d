"""Replays traffic through a matcher in this process, with exact search and without audits."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.quality_data import NO_ANSWER, Episode, Row
from semcached.config import load_config
from semcached.encoder.embed import Encoder
from semcached.policy.budget import Budget
from semcached.policy.verify import NEIGHBOURS, Neighbour, Vector, Verifier


class Embeddings:
    """Remembers every vector, in `folder` too if one is given."""

    def __init__(self, model: str, folder: Path | None) -> None:
        self._encoder = cache(lambda: Encoder.load(model, load_config().model_dir))
        self._file = folder / f"{model}.pickle" if folder else None
        self._known: dict[str, Vector] = (
            pickle.loads(self._file.read_bytes()) if self._file and self._file.exists() else {}
        )
        self._saved = len(self._known)

    def __call__(self, texts: Sequence[str]) -> Vector:
        if missing := sorted({text for text in texts if text not in self._known}, key=lambda text: (len(text), text)):
            self._known |= zip(missing, self._encoder().embed(missing), strict=True)
        return np.array([self._known[text] for text in texts])

    def save(self) -> None:
        if self._file and len(self._known) > self._saved:
            self._file.write_bytes(pickle.dumps(self._known))


@dataclass
class Lookup:
    row: Row
    vector: Vector
    neighbours: list[Neighbour]
    stored: list[Row]  # by Neighbour.id
    budget: Budget
    learns: bool
    served: Neighbour | None = None

    def is_wrong(self, neighbour: Neighbour) -> bool:
        return self.stored[neighbour.id].label != self.row.label


class Matcher:
    """The verifier and its budget, as the engine uses them."""

    def __init__(self, verifier: Verifier, max_wrong_rate: float) -> None:
        self.study: Callable[[str, str], bytes | None] = verifier.study
        self._verifier, self._rate = verifier, max_wrong_rate

    def choose(self, lookup: Lookup) -> Neighbour | None:
        max_risk = lookup.budget.max_risk(self._rate)
        verdict = self._verifier.verify(lookup.row.question, lookup.vector, lookup.neighbours, max_risk=max_risk)
        if verdict.served:
            lookup.budget.record_hit(verdict.risk)
        return verdict.candidate if verdict.served else None


class Threshold(Matcher):
    """The usual semantic cache: serve the nearest entry if it is near enough."""

    def __init__(self, similarity: float) -> None:
        self.study, self._similarity = lambda question, answer: None, similarity

    def choose(self, lookup: Lookup) -> Neighbour | None:
        return next((entry for entry in lookup.neighbours[:1] if entry.similarity >= self._similarity), None)


def replay(episodes: list[Episode], matcher: Matcher, embed: Embeddings) -> Iterator[Lookup]:
    for episode in episodes:
        vectors = embed([row.question for row in episode.stored + episode.asked])
        stored, index, budget = list(episode.stored), vectors.copy(), Budget()
        notes = [matcher.study(row.question, row.answer) for row in stored]
        for row, vector in zip(episode.asked, vectors[len(stored) :], strict=True):
            similarity = index[: len(stored)] @ vector
            nearest = np.argpartition(-similarity, min(NEIGHBOURS, len(stored)) - 1)[:NEIGHBOURS] if stored else []
            neighbours = [
                Neighbour(
                    at,
                    stored[at].question,
                    stored[at].answer,
                    episode.reviewed,
                    float(similarity[at]),
                    index[at],
                    notes[at],
                )
                for at in sorted(map(int, nearest), key=lambda at: -similarity[at])
            ]
            lookup = Lookup(row, vector, neighbours, stored, budget, episode.learns)
            lookup.served = matcher.choose(lookup)
            yield lookup
            if episode.learns and not lookup.served:
                index[len(stored)] = vector
                stored.append(row)
                notes.append(matcher.study(row.question, row.answer))


@dataclass
class Score:
    answerable: int = 0
    look_alikes: int = 0
    right: int = 0
    wrong: int = 0

    def count(self, lookup: Lookup) -> None:
        self.answerable += lookup.row.label != NO_ANSWER
        self.look_alikes += lookup.row.label == NO_ANSWER
        if lookup.served:
            self.wrong += lookup.is_wrong(lookup.served)
            self.right += not lookup.is_wrong(lookup.served)

    @property
    def hit_rate(self) -> float:
        """Of paraphrases, where there are look-alikes; otherwise of requests."""
        return (self.right + (0 if self.look_alikes else self.wrong)) / max(self.answerable, 1)

    @property
    def error(self) -> float:
        """Look-alikes served, where there are any; otherwise wrong answers per hit."""
        return self.wrong / max(self.look_alikes or self.right + self.wrong, 1)
