"""Counts traffic by profile and model, and turns the counts into figures."""

import math
from bisect import bisect_left
from collections import OrderedDict, defaultdict
from collections.abc import Iterable

import msgspec

from semcached.records import Latency, LookupReply, Rate, Traffic

MOST_GROUPS = 200
OTHER = "(other)"
RECENT_HITS = 500
RECENT_SCOPES = 256
LATENCY_BOUNDS = tuple(float(f"{step}e{power}") for power in range(-2, 6) for step in (1, 1.5, 2, 3, 5, 7))  # ms
TIMED = ("exact", "semantic", "miss", "generation")
_BUCKETS = {name: [f"{name}_bucket:{bound}" for bound in LATENCY_BOUNDS] for name in TIMED}
Counts = dict[str, float]


class Saved(msgspec.Struct):
    since: float
    groups: list[tuple[str, str, Counts]] = []
    scopes: list[tuple[int, tuple[str, str]]] = []
    removed: dict[str, int] = {}


class Stats:
    """Used from the event loop only."""

    def __init__(self, saved: Saved) -> None:
        self.since, self.changed = saved.since, False
        self.groups = {(profile, model): defaultdict(float, counts) for profile, model, counts in saved.groups}
        self.recent_scopes = OrderedDict(saved.scopes)  # that lookups could reach, with their profile and a label
        self._recent_hits: OrderedDict[int, int] = OrderedDict()  # hashes of requests and of their answers

    def count(self, profile: str, model: str, name: str, amount: float = 1) -> None:
        self._group(profile, model)[name] += amount

    def time(self, profile: str, model: str, name: str, milliseconds: float) -> None:
        counts = self._group(profile, model)
        counts[_BUCKETS[name][min(bisect_left(LATENCY_BOUNDS, milliseconds), len(LATENCY_BOUNDS) - 1)]] += 1
        counts[f"{name}_ms"] += milliseconds

    def count_lookup(self, profile: str, model: str, reply: LookupReply, milliseconds: float) -> None:
        if reply.status != "bypass":
            self.time(profile, model, reply.status, milliseconds)
        if reply.answer is None:
            self.count(profile, model, f"{reply.status}:{reply.code}")

    def count_saving(self, profile: str, model: str, tokens: int, milliseconds: float, risk: float) -> None:
        counts = self._group(profile, model)
        counts["tokens_saved"] += tokens
        counts["ms_saved"] += milliseconds
        counts["risk"] += risk

    def note_hit(self, prompt: str, answer: int) -> None:
        self._recent_hits[hash(prompt)] = answer
        if len(self._recent_hits) > RECENT_HITS:
            self._recent_hits.popitem(last=False)

    def note_scope(self, scope: int, profile: str, kb_version: str, model: str) -> None:
        if scope in self.recent_scopes:
            self.recent_scopes.move_to_end(scope)
            return
        self.recent_scopes[scope] = profile, f"kb_version {kb_version!r}" + f", model {model!r}" * bool(model)
        if len(self.recent_scopes) > RECENT_SCOPES:
            self.recent_scopes.popitem(last=False)

    def saved(self, removed: dict[str, int]) -> Saved:
        groups = [(*names, dict(counts)) for names, counts in self.groups.items()]
        return Saved(self.since, groups, list(self.recent_scopes.items()), dict(removed))

    def total(self) -> Traffic:
        return traffic(self.groups.values())

    def by_profile(self) -> dict[str, Traffic]:
        return self._split(0)

    def by_model(self) -> dict[str, Traffic]:
        return self._split(1)

    def collapse(self) -> tuple[int, int]:
        """How many different requests hit lately, and how many different answers they got."""
        return len(self._recent_hits), len(set(self._recent_hits.values()))

    def _split(self, part: int) -> dict[str, Traffic]:
        members = defaultdict(list)
        for names, counts in self.groups.items():
            members[names[part]].append(counts)
        return {name: traffic(groups) for name, groups in sorted(members.items()) if name}

    def _group(self, profile: str, model: str) -> Counts:
        self.changed = True
        if (counts := self.groups.get((profile, model))) is not None:
            return counts
        names = (profile, model) if len(self.groups) < MOST_GROUPS else (OTHER, OTHER)
        return self.groups.setdefault(names, defaultdict(float))


def rate(count: float, total: float) -> Rate:
    if not total:
        return Rate(0, 0, None, 0.0, 1.0)
    z = 1.96
    centre, spread = count + z * z / 2, z * math.sqrt(count * (total - count) / total + z * z / 4)
    low, high = ((centre + sign * spread) / (total + z * z) for sign in (-1, 1))
    return Rate(int(count), int(total), count / total, max(0.0, low), min(1.0, high))


def _quantile(buckets: list[tuple[float, int]], share: float) -> float:
    """Interpolated within its bucket."""
    left, lower = share * sum(count for _, count in buckets), 0.0
    for bound, count in buckets:
        if count and left <= count:
            return lower + (bound - lower) * left / count
        left, lower = left - count, bound
    return 0.0


def _latency(counts: Counts, name: str) -> Latency:
    buckets = [(bound, int(counts.get(key, 0))) for bound, key in zip(LATENCY_BOUNDS, _BUCKETS[name], strict=True)]
    count = sum(number for _, number in buckets)
    mean = counts[f"{name}_ms"] / max(count, 1)
    return Latency(count, mean, _quantile(buckets, 0.5), _quantile(buckets, 0.99), buckets)


def traffic(groups: Iterable[Counts]) -> Traffic:
    counts: Counts = defaultdict(float)
    for group in groups:
        for name, amount in group.items():
            counts[name] += amount

    def family(prefix: str) -> dict[str, int]:
        members = [(name.partition(":")[2], int(n)) for name, n in counts.items() if name.startswith(f"{prefix}:")]
        return dict(sorted(members, key=lambda member: -member[1]))

    def share(prefix: str, outcome: str) -> Rate:
        outcomes = family(prefix)
        return rate(outcomes.get(outcome, 0), sum(outcomes.values()))

    latency = {name: _latency(counts, name) for name in TIMED}
    exact, semantic, misses, bypasses = (
        latency["exact"].count,
        latency["semantic"].count,
        family("miss"),
        family("bypass"),
    )
    lookups = exact + semantic + latency["miss"].count + sum(bypasses.values())
    return Traffic(
        lookups=lookups,
        exact_hits=exact,
        semantic_hits=semantic,
        hit_rate=(exact + semantic) / max(lookups, 1),
        misses=misses,
        bypasses=bypasses,
        stored=int(counts["stored"]),
        refused=family("refused"),
        tokens_saved=int(counts["tokens_saved"]),
        seconds_saved=counts["ms_saved"] / 1000,
        latency=latency,
        predicted_error=counts["risk"] / semantic if semantic else None,
        audited_error=share("audit", "disagree"),
        unhappy_with_cached=share("cached", "unhappy"),
        unhappy_with_generated=share("generated", "unhappy"),
        shadow_hits=misses.get("shadow_exact", 0) + misses.get("shadow_semantic", 0),
        shadow_agreement=share("shadow", "agree"),
    )
