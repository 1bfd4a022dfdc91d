"""What the cache has been doing."""

import itertools
import math
import time
from typing import Any

import msgspec

from semcached.records import Latency, Rate, StatsReply, Traffic
from semcached.report.blocks import Bars, Block, Figures, Message, Plot, Report, Series, Table, duration, percent

TIMED = {"exact": "exact hit", "semantic": "semantic hit", "miss": "miss", "generation": "generation"}


def stats_report(stats: StatsReply) -> Report:
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(stats.since))
    subtitle = f"{stats.data_dir}; encoder {stats.encoder}; counted since {since}"
    outcomes = {
        "exact hit": stats.exact_hits,
        "semantic hit": stats.semantic_hits,
        "miss": sum(stats.misses.values()),
        "bypass": sum(stats.bypasses.values()),
    }
    timed = {label: stats.latency[name] for name, label in TIMED.items() if name in stats.latency}
    curves = [Series(label, _finished_within(latency)) for label, latency in timed.items()]
    blocks: list[Block] = [
        *(Message(warning, "warning") for warning in stats.warnings),
        *([Message(str(stats.health.detail), "warning")] if stats.health.status == "degraded" else []),
        _headline(stats),
        Bars("Lookups", outcomes, stats.lookups),
        Plot("Latency", "time", "finished within it", curves, "milliseconds"),
        _by_count("Misses by reason", stats.misses),
        _by_count("Bypasses by reason", stats.bypasses),
        _by_count("Answers refused", stats.refused),
        _by_count("Entries removed", stats.removed),
        Table(
            "Latency",
            ["", "count", "median", "p99"],
            [[name, f"{t.count:,}", duration(t.median), duration(t.p99)] for name, t in timed.items() if t.count],
            numeric=[1, 2, 3],
        ),
        _quality(stats),
        _groups("By profile", stats.profiles),
        _groups("By model", stats.models),
        Message(f"Settings in force: {_listed(stats.settings)}"),
        Table(
            "Profiles that differ",
            ["profile", "settings"],
            [[name, _listed(values)] for name, values in stats.profile_settings.items()],
            most_in_text=20,
        ),
    ]
    return Report("semcached statistics", subtitle, blocks)


def _headline(stats: StatsReply) -> Figures:
    held = (
        f"{stats.reviewed_entries:,} reviewed, {stats.flagged_entries:,} flagged, {stats.bytes_used / 2**20:,.1f} MiB"
    )
    return Figures(
        [
            ("Hit rate", percent(stats.hit_rate), f"of {stats.lookups:,} lookups"),
            ("Time saved", duration(stats.seconds_saved * 1000), "of generation"),
            ("Tokens saved", f"{stats.tokens_saved:,}", ""),
            ("Entries", f"{stats.entries:,}", held),
        ]
    )


def _by_count(title: str, counts: dict[str, int]) -> Bars:
    return Bars(
        title, {name: n for name, n in sorted(counts.items(), key=lambda pair: -pair[1]) if n}, sum(counts.values())
    )


def _finished_within(latency: Latency) -> list[tuple[float, float]]:
    totals = itertools.accumulate(count for _, count in latency.buckets)
    return [
        (bound, total / latency.count)
        for (bound, count), total in zip(latency.buckets, totals, strict=True)
        if count and 0 < bound < math.inf
    ]


def _quality(traffic: Traffic) -> Table:
    measured = {
        "Semantic hits found wrong": traffic.audited_error,
        "Unhappy with cached answers": traffic.unhappy_with_cached,
        "Unhappy with generated answers": traffic.unhappy_with_generated,
        f"Agreement on {traffic.shadow_hits:,} shadow hits": traffic.shadow_agreement,
    }
    rows = [[label, percent(rate.rate), _evidence(rate)] for label, rate in measured.items() if rate.total]
    if traffic.predicted_error is not None:
        rows.insert(
            0, ["Semantic hits predicted wrong", percent(traffic.predicted_error), "an estimate, not a guarantee"]
        )
    return Table("Quality", ["", "share", "evidence"], rows, numeric=[1])


def _evidence(rate: Rate) -> str:
    return f"{rate.count:,} of {rate.total:,}; 95% interval {percent(rate.low)} to {percent(rate.high)}"


def _groups(title: str, groups: dict[str, Traffic]) -> Table:
    header = [
        "",
        "lookups",
        "hit rate",
        "exact",
        "semantic",
        "tokens saved",
        "time saved",
        "unhappy: cached",
        "generated",
    ]
    rows = [
        [
            name,
            f"{traffic.lookups:,}",
            percent(traffic.hit_rate),
            *(f"{count:,}" for count in (traffic.exact_hits, traffic.semantic_hits, traffic.tokens_saved)),
            duration(traffic.seconds_saved * 1000),
            percent(traffic.unhappy_with_cached.rate),
            percent(traffic.unhappy_with_generated.rate),
        ]
        for name, traffic in sorted(groups.items(), key=lambda pair: -pair[1].lookups)
    ]
    return Table(title, header, rows, numeric=range(1, len(header)), most_in_text=20)


def _listed(settings: dict[str, Any]) -> str:
    shown = {name: value for name, value in settings.items() if value not in (None, [])}
    return ", ".join(
        f"{name}={msgspec.json.encode(value).decode().removesuffix('.0')}" for name, value in shown.items()
    )
