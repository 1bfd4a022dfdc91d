"""Fits the verifier's weights, and writes them to semcached/policy/weights.json.

    python -m benchmarks.fit DATA_FOLDER [--model english] [--cache FOLDER]

Half of each public set's intents, French MASSIVE, traps.jsonl and pairs/check.txt are held out.
The shards fill under the weights in force, so after a change to the evidence, run it twice.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from benchmarks import quality_data as data
from benchmarks.quality_replay import Embeddings, Lookup, Matcher, replay
from semcached.policy import risk
from semcached.policy.verify import Neighbour, Verifier

SEED = 1
RATE = 0.01
USUAL_LIMIT = 0.04  # a later case is heard only if this one fails, so it is fitted only then
PENALTY = 1.0


class Example(NamedTuple):
    evidence: dict[str, float]
    wrong: bool
    weight: float


class Filler(Matcher):
    """Decides only where the decision changes what is stored."""

    def choose(self, lookup: Lookup) -> Neighbour | None:
        return super().choose(lookup) if lookup.learns else None


def traffic(folder: Path, model: str) -> Iterator[tuple[list[data.Episode], float]]:
    """Each source, and how much one of its examples counts."""
    banking = data.answered(folder, "banking77", SEED)
    yield data.stream(banking), 1.0
    for offset in range(1, 9):
        yield data.faq(data.answered(folder, "banking77", SEED + offset), 5, absent_from=offset % 5), 1.0
    yield data.faq(banking, 1, absent_from=4), 1.0
    for language in ("en",) if model == "english" else ("en", "pt"):
        yield data.stream(data.answered(folder, f"massive_{language}", SEED)[:4000]), 0.25
    yield data.slots(folder, "en", SEED), 1.0
    yield data.real_faq(folder), 2.0
    yield data.pairs("fit") + data.reversed_pairs("fit") + data.pairs_with_history("fit"), 3.0
    yield [replace(episode, reviewed=True) for episode in data.pairs_with_history("fit")], 1.0


def collect(folder: Path, model: str, verifier: Verifier, embed: Embeddings) -> dict[risk.Route, list[Example]]:
    """Every case that no veto stops. The shards fill as they would under the present weights."""
    examples = defaultdict(list)
    for episodes, weight in traffic(folder, model):
        for lookup in replay(episodes, Filler(verifier, RATE), embed):
            if lookup.neighbours and not lookup.row.held_out:
                near = verifier.neighbourhood(lookup.row.question, lookup.vector, lookup.neighbours)
                for case in verifier.cases(near, max_risk=1):
                    if case.route and not case.veto:
                        wrong = lookup.is_wrong(lookup.neighbours[case.index])
                        examples[case.route].append(Example(case.evidence, wrong, weight))
                        if case.risk <= USUAL_LIMIT:
                            break
    return examples


def fit(examples: list[Example], *, only_against: bool) -> dict[str, float]:
    """Logistic regression. With `only_against`, a difference can never count in a hit's favour."""
    names = list(examples[0].evidence)
    wrong, weight = np.array([(example.wrong, example.weight) for example in examples]).T
    while True:
        table = np.array([[1, *(example.evidence[name] for name in names)] for example in examples], float)
        weights = _newton(table, wrong, weight)
        if not only_against or weights[1:].min(initial=0) >= 0:
            return {name: round(float(value), 3) for name, value in zip(["bias", *names], weights, strict=True)}
        del names[int(weights[1:].argmin())]


def _newton(table: NDArray[np.float64], wrong: NDArray[np.float64], weight: NDArray[np.float64]) -> NDArray[np.float64]:
    penalty = np.diag(PENALTY * table.var(axis=0) + 1e-6)
    weights = np.zeros(table.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-table @ weights))
        curvature = (table.T * (weight * chance * (1 - chance))) @ table + penalty
        weights -= np.linalg.solve(curvature, table.T @ (weight * (chance - wrong)) + penalty @ weights)
    return weights


def main() -> None:
    options = data.parse_arguments(__doc__)
    embed = Embeddings(options.model, options.cache)
    verifier, shipped = Verifier(embed, options.model), risk.shipped_weights()
    for route, examples in collect(options.data, options.model, verifier, embed).items():
        shipped[options.model].routes[route] = fit(examples, only_against=route.endswith("terms"))
        print(f"{route}: {len(examples)} examples, {sum(example.wrong for example in examples)} wrong")
    Path(risk.__file__).with_name("weights.json").write_bytes(msgspec.json.format(msgspec.json.encode(shipped)) + b"\n")
    embed.save()


if __name__ == "__main__":
    main()
