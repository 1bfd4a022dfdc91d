"""Whether a cache would pay."""

from semcached.jobs.estimate import DO_IT_FIRST, NOT_WORTH_IT, Estimate
from semcached.report.blocks import Bars, Block, Figures, Message, Plot, Report, Series, Table, percent

CURVES = {"served": "served", "ceiling": "ceiling", "exact": "exact alone"}


def estimate_report(result: Estimate, name: str) -> Report:
    never = result.never_cacheable_by_reason
    hits = {
        "exact hit": round(result.exact * result.requests),
        "semantic hit": round(result.semantic * result.requests),
    }
    rest = {"miss": max(result.requests - sum(hits.values()) - sum(never.values()), 0)}
    curves = [Series(label, [(p.requests, getattr(p, field)) for p in result.curve]) for field, label in CURVES.items()]
    scale = f"Under {NOT_WORTH_IT:.0%} a cache seldom pays; over {DO_IT_FIRST:.0%} it is the first thing to do."
    blocks: list[Block] = [
        Message(f"Verdict: {result.verdict}", "verdict"),
        Figures(
            [
                ("Ceiling", percent(result.ceiling), "repeat or closely match an earlier question"),
                (
                    "Served",
                    percent(result.served),
                    f"{percent(result.exact)} exact, {percent(result.semantic)} semantic",
                ),
                (
                    "Never cacheable",
                    percent(result.never_cacheable),
                    "personal, tied to the moment or to earlier turns",
                ),
            ]
        ),
        *map(Message, [scale, *result.caveats]),
        Plot("As the cache fills", "requests", "share so far", curves),
        Bars("Requests", hits | rest | {"never cacheable": sum(never.values())}, result.requests),
        Bars("Never cacheable, by reason", never, result.requests),
        Table(
            "Most asked",
            ["times", "question"],
            [[f"{popular.count:,}", popular.question] for popular in result.most_asked if popular.count > 1],
            numeric=[0],
            most_in_text=10,
        ),
    ]
    unread = f"; {len(result.unread):,} lines could not be read" if result.unread else ""
    subtitle = f"{name}: {result.requests:,} requests, {result.distinct:,} distinct cacheable questions{unread}"
    return Report("Would a cache pay?", subtitle, blocks)
