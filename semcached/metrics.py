"""The statistics in Prometheus' format. Labels are bounded: codes are a fixed set, and `Stats` caps the profiles."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from semcached.records import StatsReply, Traffic

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _counts(traffic: Traffic) -> dict[tuple[str, str, tuple[str, ...]], dict[tuple[str, ...], float]]:
    """By each counter's name, help and labels: its value for each set of labels."""
    verdicts = {"cached": traffic.unhappy_with_cached, "generated": traffic.unhappy_with_generated}
    audits = traffic.audited_error
    return {
        ("lookups", "Lookups, by outcome", ("status", "reason")): {
            ("exact", "exact"): traffic.exact_hits,
            ("semantic", "verified"): traffic.semantic_hits,
            **{("miss", code): count for code, count in traffic.misses.items()},
            **{("bypass", code): count for code, count in traffic.bypasses.items()},
        },
        ("stores", "Stores, by outcome", ("outcome",)): {
            ("stored",): traffic.stored,
            **{(code,): count for code, count in traffic.refused.items()},
        },
        ("tokens_saved", "Tokens that hits did not generate", ()): {(): traffic.tokens_saved},
        ("saved_seconds", "Generation time that hits did not spend", ()): {(): traffic.seconds_saved},
        ("predicted_errors", "The sum of semantic hits' risks", ()): {
            (): (traffic.predicted_error or 0) * traffic.semantic_hits
        },
        ("audits", "Audits and review verdicts", ("wrong",)): {
            ("true",): audits.count,
            ("false",): audits.total - audits.count,
        },
        ("feedback", "Feedback, by the answer's source", ("source", "satisfied")): {
            **{(source, "false"): rate.count for source, rate in verdicts.items()},
            **{(source, "true"): rate.total - rate.count for source, rate in verdicts.items()},
        },
    }


class _Snapshot(Collector):
    def __init__(self, stats: StatsReply) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats
        counts = {profile: _counts(traffic) for profile, traffic in stats.profiles.items()}
        for counter in _counts(stats):
            name, description, labels = counter
            family = CounterMetricFamily(f"semcached_{name}", description, labels=("profile", *labels))
            for profile, counters in counts.items():
                for values, count in counters[counter].items():
                    family.add_metric((profile, *values), count)
            yield family
        removed = CounterMetricFamily("semcached_removed", "Entries removed, by cause", labels=("cause",))
        for cause, count in stats.removed.items():
            removed.add_metric((cause,), count)
        yield removed
        yield self._latency()
        yield GaugeMetricFamily("semcached_entries", "Entries stored", stats.entries)
        yield GaugeMetricFamily("semcached_shards", "Shards with entries", stats.shards)
        yield GaugeMetricFamily("semcached_store_bytes", "The database's size", stats.bytes_used)
        yield GaugeMetricFamily("semcached_pending_jobs", "Background work left", stats.health.pending)
        yield GaugeMetricFamily("semcached_ready", "1 once semantic lookups work", stats.health.status == "ok")
        yield GaugeMetricFamily("semcached_warnings", "Warnings that `stats` shows", len(stats.warnings))

    def _latency(self) -> Metric:
        family = HistogramMetricFamily("semcached_latency_seconds", "Lookups and generations", labels=("layer",))
        for layer, latency in self._stats.latency.items():
            bounds = [f"{bound / 1000:g}" for bound, _ in latency.buckets[:-1]] + ["+Inf"]
            buckets = list(zip(bounds, accumulate(count for _, count in latency.buckets), strict=True))
            family.add_metric((layer,), buckets, latency.mean * latency.count / 1000)
        return family


def exposition(stats: StatsReply) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(stats))
    return generate_latest(registry)
