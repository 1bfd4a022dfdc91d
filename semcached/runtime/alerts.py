"""What an operator should hear about, in words."""

from collections.abc import Iterator

from semcached.records import Traffic
from semcached.stats import Stats

LEAST_VERDICTS = 5
LEAST_REQUESTS = 30
REQUESTS_PER_ANSWER = 15


def about_traffic(name: str, traffic: Traffic, max_wrong_rate: float) -> Iterator[str]:
    cached, generated, audited = traffic.unhappy_with_cached, traffic.unhappy_with_generated, traffic.audited_error
    if min(cached.total, generated.total) >= LEAST_VERDICTS and cached.low > (generated.rate or 0):
        yield (
            f"profile {name!r}: cached answers please less than generated ones ({cached.rate:.0%} unhappy "
            f"against {generated.rate:.0%}); run `semcached review`"
        )
    if audited.count > 1 and audited.low > max_wrong_rate:
        yield f"profile {name!r}: audits find {audited.rate:.1%} of semantic hits wrong, above max_wrong_rate"
    if refused := traffic.refused.get("disk_full"):
        yield f"profile {name!r}: {refused} answers were not stored because the disk was full"


def about_collapse(stats: Stats) -> Iterator[str]:
    requests, answers = stats.collapse()
    if requests >= max(LEAST_REQUESTS, answers * REQUESTS_PER_ANSWER):
        yield (
            f"{requests} different requests collapse onto {answers} cached answers; unless that is expected, "
            "check the profile's template and volatile_fields, and run `semcached review`"
        )


def about_reach(stats: Stats, curated: list[tuple[int, str, str, int]]) -> Iterator[str]:
    """Warmed entries that no recent request could have been given. An idle profile beside busy ones is no fault."""
    recent = stats.recent_scopes
    unreached = [row for row in curated if row[0] not in recent] if recent else []
    for _, profile, kb_version, count in unreached[:10]:
        seen = [label for name, label in recent.values() if name == profile]
        if not seen and len(unreached) == len(curated):
            seen = [f"profile {name!r}, {label}" for name, label in recent.values()]
        if seen:
            yield (
                f"live traffic cannot reach {count} warmed or reviewed entries in profile {profile!r}, kb_version "
                f"{kb_version!r}: recent requests ({'; '.join(list(dict.fromkeys(reversed(seen)))[:3])}) differ in "
                "profile, kb_version, model, system prompt or context; see `warm --model` and `--system-file`"
            )
