"""Hit rate against error, for the verifier at several budgets beside a swept cosine threshold.

    python -m benchmarks.quality DATA_FOLDER [--model english] [--cache FOLDER]

Writes benchmarks/results/quality-MODEL.json and .png, and prints the table in docs/quality.md.
"""

import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import quality_data as data
from benchmarks.quality_replay import Embeddings, Matcher, Score, Threshold, replay
from semcached.policy.verify import Verifier

RESULTS = Path(__file__).parent / "results"
SEED = 0
RATES = (0.005, 0.01, 0.02)
THRESHOLDS = (0.85, 0.9, 0.93, 0.95, 0.97, 0.99)
Curves = dict[str, dict[str, dict[str, float]]]  # by scenario and setting


def scenarios(folder: Path) -> dict[str, list[data.Episode]]:
    banking = data.answered(folder, "banking77", SEED)
    return {
        "Support stream": data.stream(banking),
        "Reviewed FAQ": data.faq(banking, 5),
        "Look-alike pairs": data.traps(data.PAIRS / "traps.jsonl"),
        "Fresh pairs": data.pairs("check"),
    }


def measure(episodes: list[data.Episode], matcher: Matcher, embed: Embeddings) -> dict[str, float]:
    whole, held_out = Score(), Score()
    for lookup in replay(episodes, matcher, embed):
        whole.count(lookup)
        if lookup.row.held_out:
            held_out.count(lookup)
    figures = {"hit_rate": whole.hit_rate, "error": whole.error}
    figures |= {"held_out_hit_rate": held_out.hit_rate, "held_out_error": held_out.error}
    return {name: round(value, 4) for name, value in figures.items()}


def plot(curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for axes, (scenario, points) in zip(figure.subplots(2, 2).flat, curves.items(), strict=True):
        for prefix, label in (("max_wrong_rate", "semcached, by max_wrong_rate"), ("cosine", "cosine threshold")):
            line = {
                setting.split()[1]: (100 * point["error"], 100 * point["hit_rate"])
                for setting, point in points.items()
                if setting.startswith(prefix)
            }
            axes.plot(*zip(*line.values(), strict=True), marker="o", label=label)
            for value, place in line.items():
                axes.annotate(value, place, xytext=(5, -9), textcoords="offset points", fontsize=7)
        pairs = "pairs" in scenario
        axes.set(title=scenario, xlabel="look-alikes served, %" if pairs else "wrong answers, % of hits")
        axes.set(ylabel="paraphrases served, %" if pairs else "hits, % of requests", ylim=(0, None))
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(path, dpi=100)


def table(curves: Curves) -> str:
    lines = ["| Setting | " + " | ".join(curves) + " |", "|---" * (len(curves) + 1) + "|"]
    for setting in next(iter(curves.values())):
        cells = (f"{points[setting]['hit_rate']:.1%} / {points[setting]['error']:.1%}" for points in curves.values())
        lines.append(f"| {setting} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def main() -> None:
    options = data.parse_arguments(__doc__)
    embed = Embeddings(options.model, options.cache)
    verifier = Verifier(embed, options.model)
    matchers = {f"max_wrong_rate {rate}": Matcher(verifier, rate) for rate in RATES}
    matchers |= {f"cosine {similarity}": Threshold(similarity) for similarity in THRESHOLDS}
    curves = {
        scenario: {setting: measure(episodes, matcher, embed) for setting, matcher in matchers.items()}
        for scenario, episodes in scenarios(options.data).items()
    }
    embed.save()
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"quality-{options.model}.json").write_text(json.dumps(curves, indent=1) + "\n")
    plot(curves, RESULTS / f"quality-{options.model}.png")
    print(table(curves))


if __name__ == "__main__":
    main()
