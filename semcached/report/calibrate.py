"""Hits against errors on an operator's own pairs."""

from semcached.jobs.calibrate import Result, Score, Trial
from semcached.report.blocks import Block, Figures, Message, Plot, Report, Series, Table, percent


def calibration_report(result: Result, name: str) -> Report:
    def point(score: Score) -> tuple[float, float]:
        return score.errors / max(result.different, 1), score.hits / max(result.same, 1)

    def figure(label: str, score: Score) -> tuple[str, str, str]:
        return label, percent(point(score)[1]), f"of same pairs served, with {score.errors} different ones"

    def row(score: Score) -> list[str]:
        marks = [label.lower() for label, chosen in named.items() if chosen == score]
        hits, errors = f"{score.hits} ({percent(point(score)[1])})", f"{score.errors} ({percent(point(score)[0])})"
        setting = [f"{score.max_wrong_rate:g}", f"{score.min_similarity:g}"]
        return [*setting, hits, errors, str(score.worst_errors), ", ".join(marks)]

    named = {"Current and recommended" if result.recommended == result.current else "Current": result.current}
    if result.recommended and result.recommended != result.current:
        named["Recommended"] = result.recommended
    series = [
        Series("semcached, by max_wrong_rate", list(map(point, result.by_rate))),
        Series("a similarity threshold alone", list(map(point, result.by_similarity_alone))),
        *(Series(label.lower(), [point(score)], joined=False) for label, score in named.items()),
    ]
    header = ["max_wrong_rate", "min_similarity", "same served", "different served", "at worst", ""]
    follow_up = "Applied to the profile." if result.applied else "Give --apply to put this in force."
    blocks: list[Block] = [
        Message(f"{result.advice} {follow_up}" if result.recommended else result.advice, "verdict"),
        Figures([figure(label, score) for label, score in named.items()]),
        Plot("Hits against errors", "different pairs served", "same pairs served", series, "share"),
        Table("Settings", header, list(map(row, result.by_rate)), numeric=range(5)),
        Message(
            '"At worst" counts the different pairs served once easy hits have loosened the limit as far as it goes.'
        ),
        _pairs("Different, but served", result.wrongly_served, most_in_text=50),
        _pairs("Same, but missed", result.missed, most_in_text=10),
    ]
    subtitle = (
        f"{name}: {result.same:,} same and {result.different:,} different pairs; "
        f"profile {result.profile}; encoder {result.encoder}"
    )
    return Report("Calibration", subtitle, blocks)


def _pairs(title: str, trials: list[Trial], most_in_text: int) -> Table:
    rows = [[str(t.line), t.a, t.b, "-" if t.similarity is None else f"{t.similarity:.2f}", t.reason] for t in trials]
    return Table(title, ["line", "stored", "asked", "similarity", "why"], rows, [0, 3], most_in_text)
