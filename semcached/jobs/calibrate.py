"""Finds the settings that serve most of an operator's paraphrases without serving their look-alikes."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from semcached.config import Config, Settings
from semcached.engine import Engine
from semcached.jobs import bulk
from semcached.jobs.files import Document, Remark
from semcached.jobs.pairs import Pair
from semcached.jobs.scratch import scratch_engine
from semcached.policy.budget import Budget
from semcached.records import Calibration, LookupReply, LookupRequest, ProfileRequest, StoreRequest

RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05)
FLOORS = (0.0, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.99)
FEWEST_OF_EACH = 20
FEWEST_TO_LOOSEN = 100  # different pairs; with no error among them, the true share may still be 3%
LEAST_USEFUL = 0.05  # of the same pairs
NEUTRAL_ANSWER = "The help centre explains this, with each step and the conditions that apply."
FRESH, THRIFTY = Budget(), Budget(hits=1e12)  # a new shard's limit, and the loosest that easy hits can earn
PROFILE = "calibration"

Outcome = Literal["recommended", "too_few_pairs", "not_separable"]


class Trial(Struct, kw_only=True):
    """One pair, with `a` stored and `b` asked."""

    line: int
    a: str
    b: str
    same: bool
    exact: bool
    similarity: float | None
    risk: float | None  # None if no setting would serve it by meaning
    reason: str

    def served(self, setting: Calibration, budget: Budget = FRESH) -> bool:
        if self.exact or self.risk is None:
            return self.exact
        allowed = budget.max_risk(setting.max_wrong_rate)
        return allowed > 0 and self.risk <= allowed and (self.similarity or 0) >= setting.min_similarity


class Score(Struct):
    max_wrong_rate: float
    min_similarity: float
    hits: int  # same pairs served
    errors: int  # different pairs served
    worst_errors: int  # at the loosest limit
    worst_error_rate: float  # of everything served at that limit

    @property
    def setting(self) -> Calibration:
        return Calibration(max_wrong_rate=self.max_wrong_rate, min_similarity=self.min_similarity)


class Result(Struct, kw_only=True):
    profile: str
    encoder: str
    same: int
    different: int
    target: float
    outcome: Outcome
    advice: str
    current: Score
    recommended: Score | None
    applied: bool = False
    by_rate: list[Score]
    by_similarity_alone: list[Score]  # what a plain threshold would do, for comparison
    wrongly_served: list[Trial]  # under the recommended settings, or else the current ones
    missed: list[Trial]
    unread: list[Remark]
    notes: list[Remark]


async def try_pairs(config: Config, encoder: str, settings: Settings, pairs: list[Pair]) -> list[Trial]:
    """Under the loosest settings, which reveals each pair's risk; any stricter setting can be worked out from it."""
    trials = []
    loosest = {"enabled": True, "semantic": True, "max_wrong_rate": 1, "min_similarity": 0}
    config = msgspec.structs.replace(config, model=encoder, profiles={})
    async with scratch_engine(config, **msgspec.structs.asdict(settings) | loosest) as engine:
        await engine.profiles.change(ProfileRequest(profile=PROFILE, calibration=Calibration(max_wrong_rate=1)))
        with bulk.progress("Trying pairs", len(pairs)) as bar:
            for number, pair in enumerate(pairs):
                trials.append(await _try(engine, number, pair))
                bar.update()
    return trials


async def _try(engine: Engine, number: int, pair: Pair) -> Trial:
    context = {"pair": number}
    answer = pair.answer or NEUTRAL_ANSWER
    stored = await engine.store(StoreRequest(question=pair.a, answer=answer, profile=PROFILE, context=context))
    await engine.settle()
    found = await engine.lookup(LookupRequest(question=pair.b, profile=PROFILE, context=context, probe=True))
    return Trial(
        line=pair.line,
        a=pair.a,
        b=pair.b,
        same=pair.same,
        exact=found.status == "exact",
        similarity=found.similarity,
        risk=1 - found.confidence if found.status == "semantic" and found.confidence is not None else None,
        reason=_why(found) if stored.stored else f"a is not cached: {stored.reason}",
    )


def _why(found: LookupReply) -> str:
    """The reason, less what holds only under the loosest settings."""
    return re.sub(r"^(verified|low_confidence): |, where \S+ is needed$", "", found.reason)


def calibrate(
    trials: list[Trial], document: Document, *, profile: str, encoder: str, current: Calibration, target: float
) -> Result:
    same = sum(trial.same for trial in trials)
    different, now = len(trials) - same, _score(trials, current)
    rates = sorted({*RATES, target, current.max_wrong_rate})
    loosest = max(*RATES, target) if different >= FEWEST_TO_LOOSEN else target
    scores = [
        _score(trials, Calibration(max_wrong_rate=rate, min_similarity=floor))
        for rate in rates
        for floor in sorted({*FLOORS, current.min_similarity})
    ]
    safe = [score for score in scores if score.worst_error_rate <= target and score.max_wrong_rate <= loosest]
    # Among equals, stay nearest to the target: the pairs give no reason to move from it.
    best = max(
        safe,
        key=lambda s: (s.hits, -s.worst_errors, s == now, -abs(s.max_wrong_rate - target), -s.min_similarity),
        default=None,
    )
    outcome, advice = _advise(best, now, trials, target)
    best = best if outcome == "recommended" else None
    shown = (best or now).setting
    return Result(
        profile=profile,
        encoder=encoder,
        same=same,
        different=different,
        target=target,
        outcome=outcome,
        advice=advice,
        current=now,
        recommended=best,
        by_rate=[score for score in scores if score.min_similarity == shown.min_similarity],
        by_similarity_alone=[_score_threshold(trials, hundredths / 100) for hundredths in range(99, 59, -1)],
        wrongly_served=[trial for trial in trials if not trial.same and trial.served(shown, THRIFTY)],
        missed=[trial for trial in trials if trial.same and not trial.served(shown)],
        unread=sorted(document.problems),
        notes=sorted(document.notes),
    )


def _advise(best: Score | None, now: Score, trials: list[Trial], target: float) -> tuple[Outcome, str]:
    same = sum(trial.same for trial in trials)
    different = len(trials) - same
    if min(same, different) < FEWEST_OF_EACH:
        return "too_few_pairs", (
            f"Too few pairs to recommend settings: {same} same and {different} different, "
            f"where at least {FEWEST_OF_EACH} of each are needed."
        )
    if best is None or best.hits - sum(trial.exact and trial.same for trial in trials) < LEAST_USEFUL * same:
        return "not_separable", (
            f"No setting separates these pairs: none serves a useful share of them with at most {target:.1%} of its "
            "hits wrong. Check the labels of those listed; if they are right, set `semantic = false` for this profile."
        )
    change = "Keep" if best == now else "Use"
    advice = f"{change} max_wrong_rate = {best.max_wrong_rate:g} and min_similarity = {best.min_similarity:g}."
    if different < FEWEST_TO_LOOSEN:
        advice += f" Settings looser than {target:g} are considered only with {FEWEST_TO_LOOSEN} different pairs."
    return "recommended", advice


def _score(trials: list[Trial], setting: Calibration) -> Score:
    served = [trial.same for trial in trials if trial.served(setting)]
    at_worst = [trial.same for trial in trials if trial.served(setting, THRIFTY)]
    return _tally(setting.max_wrong_rate, setting.min_similarity, served, at_worst)


def _score_threshold(trials: list[Trial], threshold: float) -> Score:
    served = [trial.same for trial in trials if trial.exact or (trial.similarity or 0) >= threshold]
    return _tally(1, threshold, served, served)


def _tally(rate: float, floor: float, served: list[bool], at_worst: list[bool]) -> Score:
    worst = at_worst.count(False)
    return Score(rate, floor, served.count(True), served.count(False), worst, worst / max(len(at_worst), 1))
