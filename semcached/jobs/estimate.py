"""Whether a cache will pay: replays past traffic through the real engine, in a scratch store."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from semcached.config import Config
from semcached.jobs.files import Document, Remark
from semcached.jobs.files.spreadsheet import BOM, csv_line
from semcached.jobs.history import Asked
from semcached.jobs.replay import Point, Replay
from semcached.jobs.scratch import scratch_engine
from semcached.jobs.transfer import replacing

NOT_WORTH_IT = 0.15
DO_IT_FIRST = 0.40
FEW_REQUESTS = 200
STILL_FILLING = 1.25  # the last quarter's share served, against the whole history's

Verdict = Literal["probably not worth it", "worth a trial", "do it first"]


class Popular(Struct):
    question: str
    count: int


class Estimate(Struct, kw_only=True):
    """Shares are of all requests, from 0 to 1."""

    requests: int
    distinct: int
    ceiling: float
    served: float
    served_at_end: float  # of the last quarter of the requests, when the cache was fullest
    exact: float
    semantic: float
    never_cacheable: float
    verdict: Verdict
    with_answers: float
    replayed: int  # requests that were not a repeat of one still cached, up to the replay limit
    never_cacheable_by_reason: dict[str, int]
    curve: list[Point]
    most_asked: list[Popular]
    caveats: list[str]
    unread: list[Remark]
    notes: list[Remark]


async def estimate(
    config: Config, history: list[Asked], document: Document, *, replay_limit: int, top: int
) -> Estimate:
    async with scratch_engine(config) as engine:
        replay = Replay(engine, config, history, replay_limit)
        await replay.run()

    requests, curve = sum(asked.count for asked in history), replay.curve()
    final = curve[-1]
    start = next((point for point in reversed(curve) if point.requests <= 0.75 * requests), Point(0, 0, 0, 0))
    at_end = (final.served * requests - start.served * start.requests) / (requests - start.requests)
    cacheable = [asked for asked in history if not asked.bypass]
    with_answers = sum(asked.answer is not None for asked in cacheable) / max(len(cacheable), 1)
    result = Estimate(
        requests=requests,
        distinct=replay.distinct,
        ceiling=final.ceiling,
        served=final.served,
        served_at_end=round(min(max(at_end, 0), 1), 3),
        exact=final.exact,
        semantic=round(final.served - final.exact, 4),
        never_cacheable=round(replay.never.total() / requests, 4),
        verdict=_verdict(final, floor=with_answers < 0.5 or replay.sampled > 0 or at_end >= NOT_WORTH_IT),
        with_answers=round(with_answers, 4),
        replayed=replay.replayed,
        never_cacheable_by_reason=dict(replay.never.most_common()),
        curve=curve,
        most_asked=[Popular(*counted) for counted in replay.most_asked().most_common(top)],
        caveats=[],
        unread=sorted(document.problems),
        notes=sorted(document.notes),
    )
    result.caveats = _caveats(result, replay.sampled, history)
    return result


def write_most_asked(path: Path, most_asked: list[Popular]) -> int:
    """In the format that the name implies. Returns how many, as plain text cannot hold a question of several lines."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        lines = [BOM + csv_line(["question", "count"]), *map(csv_line, map(msgspec.structs.astuple, most_asked))]
    elif suffix in (".jsonl", ".json"):
        lines = [msgspec.json.encode(popular).decode() + "\n" for popular in most_asked]
    else:
        lines = [f"Q: {popular.question}\n\n" for popular in most_asked if len(popular.question.splitlines()) == 1]
    with replacing(path) as file:
        file.write("".join(lines).encode())
    return len(lines) - (suffix == ".csv")


def _verdict(final: Point, *, floor: bool) -> Verdict:
    """Where the share served is only a floor, it cannot rule a cache out; the ceiling can."""
    if final.served > DO_IT_FIRST:
        return "do it first"
    return "probably not worth it" if (final.ceiling if floor else final.served) < NOT_WORTH_IT else "worth a trial"


def _caveats(result: Estimate, sampled: int, history: list[Asked]) -> list[str]:
    timed, names_users = history[0].time is not None, any(asked.names_user for asked in history)
    caveats = {
        f"{1 - result.with_answers:.0%} of the questions have no logged answer. The cache learns from answers that "
        "agree, so it would serve more than shown. Add an answer column, or try `serve --shadow`.": (
            result.with_answers < 0.95
        ),
        f"The first {result.replayed:,} new questions were replayed, and {sampled:,} of the rest looked up at "
        "random. Exact repeats are counted in full; the semantic share and the ceiling are low estimates. "
        "Raise --replay-limit to replay more.": sampled > 0,
        f"The cache was still filling: it served {result.served_at_end:.0%} of the last quarter. A longer history "
        "would show more.": result.served_at_end > STILL_FILLING * result.served,
        "The history has no times, so nothing expired. If it spans more than the TTL, fewer would hit.": not timed,
        "Requests name their users. The proxy serves this share only with `share_across_users = true`.": names_users,
        f"{result.requests:,} requests are few; the shares usually grow with more.": result.requests < FEW_REQUESTS,
    }
    return [caveat for caveat, applies in caveats.items() if applies]
