"""What crosses the socket, with its limits."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

DEFAULT = "default"  # the profile, and a profile's first kb_version

LONGEST_BODY = 16 * 2**20  # bytes
LONGEST_QUESTION = 2**20  # characters
LONGEST_ANSWER = 2**20
LONGEST_NAME = 256
LONGEST_TTL = 10 * 365 * 86400
DEEPEST_NESTING = 64
LARGEST_BATCH = 1000

Name = Annotated[str, Meta(min_length=1, max_length=LONGEST_NAME)]
Source = Annotated[str, Meta(min_length=1, max_length=4096)]
EntryId = Annotated[str, Meta(pattern="^[0-7][0-9a-f]{15}$", max_length=16)]
Ttl = Annotated[float, Meta(gt=0, le=LONGEST_TTL)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
Duration = Annotated[float, Meta(ge=0, le=10**12)]
Context = dict[str, Any]
Status = Literal["exact", "semantic", "miss", "bypass"]


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Reply(Struct, omit_defaults=True):
    pass


class Question(Request):
    question: str
    profile: Name = DEFAULT
    kb_version: Name | None = None  # None is the profile's current version
    context: Context | None = None
    personal: bool = False
    used_tools: bool = False
    turn: Count = 0  # 0 or 1 opens a conversation; above that there were earlier turns
    model: Name | None = None  # only groups statistics; None takes the context's "model"


class LookupRequest(Question):
    max_age: Duration | None = None  # seconds
    refresh: bool = False  # miss whatever is stored, so that the next store replaces it
    probe: bool = False  # not traffic: no audit, statistics, recency or log line


class StoreRequest(Question, kw_only=True):
    answer: str
    ttl: Ttl | None = None
    sources: Annotated[list[Source], Meta(max_length=1000)] = []
    tokens: Count = 0
    latency_ms: Duration = 0
    reviewed: bool = False
    uncertain: bool = False
    request_id: str | None = None
    origin: Source | None = None  # the file that `warm` keeps this entry in line with
    extra: Context | None = None  # handed back with a hit: reasoning, usage


class LookupReply(Reply):
    status: Status
    request_id: str
    reason: str  # the code, then the evidence in words
    code: str
    answer: str | None = None
    id: str | None = None
    similarity: float | None = None
    age: float | None = None
    expires_in: float | None = None
    reviewed: bool | None = None
    origin: str | None = None
    nearest: str | None = None
    confidence: float | None = None
    tokens: int | None = None
    extra: Context | None = None

    @property
    def hit(self) -> bool:
        return self.answer is not None


class StoreReply(Reply):
    stored: bool
    id: str | None = None
    reason: str | None = None
    change: Literal["new", "renewed", "replaced"] | None = None


class StoreManyRequest(Request):
    entries: Annotated[list[StoreRequest], Meta(max_length=LARGEST_BATCH)]


class StoreManyReply(Reply):
    results: list[StoreReply]


class FeedbackRequest(Request):
    request_id: str
    satisfied: bool


class FeedbackReply(Reply):
    action: Literal["noted", "withdrawn", "flagged"]


class Selection(Request):
    """Entries that meet every condition given."""

    profile: Name | None = None
    kb_version: Name | None = None
    source: Source | None = None
    origin: Source | None = None
    id: EntryId | None = None
    ids: Annotated[list[EntryId], Meta(max_length=LARGEST_BATCH)] | None = None


class FlushRequest(Selection):
    all: bool = False


class FlushReply(Reply):
    removed: int


class ListRequest(Selection):
    reviewed: bool | None = None
    flagged: bool | None = None
    most_asked: bool = False  # otherwise in order of id
    after: EntryId | None = None  # the previous page's `next`
    limit: Annotated[int, Meta(ge=1, le=LARGEST_BATCH)] = LARGEST_BATCH


class EntryView(Request, kw_only=True):
    """An entry as listed, exported and imported. Times are Unix seconds."""

    id: EntryId
    profile: Name
    kb_version: Name
    question: str
    answer: str
    reviewed: bool
    created: Duration
    expires: Duration
    hits: Count
    context_hash: Annotated[str, Meta(pattern="^([0-9a-f]{32})?$")] = ""
    sources: list[Source] = []
    origin: Source | None = None
    parent: EntryId | None = None  # set on a phrasing that a verdict added to another entry
    tokens: Count = 0
    latency_ms: Duration = 0
    extra: Context | None = None
    flags: Count = 0  # unhappy verdicts on a reviewed answer
    rejected: list[str] = []  # questions that must not get this answer


class ListReply(Reply):
    entries: list[EntryView]
    next: str | None = None


class ImportRequest(Request):
    entries: Annotated[list[EntryView], Meta(max_length=LARGEST_BATCH)]


class Calibration(Request):
    """What `calibrate` applies to a profile. It lapses when the encoder changes."""

    max_wrong_rate: Share
    min_similarity: Share = 0


class ProfileRequest(Request):
    """Reads a profile's state, after making whichever changes are given, durably."""

    profile: Name = DEFAULT
    kb_version: Name | None = None  # becomes the current version
    calibration: Calibration | None = None
    forget_calibration: bool = False


class ProfileReply(Reply):
    profile: str
    kb_version: str
    versions: dict[str, int]  # entries in each
    settings: dict[str, Any]


class SamplesRequest(Request):
    profile: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=LARGEST_BATCH)] = 20


class Sample(Reply):
    """A recent semantic hit, kept for `review`."""

    request_id: str
    profile: str
    question: str
    nearest: str
    answer: str
    reviewed: bool
    similarity: float
    confidence: float


class SamplesReply(Reply):
    samples: list[Sample]


class VerdictRequest(Request):
    request_id: str  # of a sample
    correct: bool


class CheckRequest(Request):
    repair: bool = False


class CheckReply(Reply):
    entries: int
    problems: list[str]
    repaired: bool


class Health(Reply):
    status: Literal["ok", "starting", "degraded"]
    pending: int  # background jobs
    unindexed: int  # those of them that keep an entry from being found by meaning
    detail: str | None = None


class Latency(Struct):
    """Milliseconds. `buckets` pairs each upper bound with the count that fell under it and over the last."""

    count: int
    mean: float
    median: float
    p99: float
    buckets: list[tuple[float, int]]


class Rate(Struct):
    """A measured share, with its 95% Wilson interval. `rate` is None while `total` is 0."""

    count: int
    total: int
    rate: float | None
    low: float
    high: float


class Traffic(Struct, kw_only=True):
    lookups: int
    exact_hits: int
    semantic_hits: int
    hit_rate: float
    misses: dict[str, int]  # by code
    bypasses: dict[str, int]
    stored: int
    refused: dict[str, int]
    tokens_saved: int
    seconds_saved: float
    latency: dict[str, Latency]  # exact, semantic, miss, generation
    predicted_error: float | None  # mean over semantic hits
    audited_error: Rate  # audits and review verdicts
    unhappy_with_cached: Rate
    unhappy_with_generated: Rate
    shadow_hits: int
    shadow_agreement: Rate


class StatsReply(Traffic, kw_only=True):
    """The inherited fields cover all traffic."""

    since: float
    data_dir: str
    encoder: str
    health: Health
    entries: int
    reviewed_entries: int
    flagged_entries: int
    shards: int
    bytes_used: int
    removed: dict[str, int]  # expired, evicted, evicted_reviewed, flushed, withdrawn, damaged
    profiles: dict[str, Traffic]
    models: dict[str, Traffic]
    settings: dict[str, Any]
    profile_settings: dict[str, dict[str, Any]]  # where a profile differs from `settings`
    warnings: list[str]


def chat_binding(model: str, system: str = "") -> Context:
    """The context under which warmed entries wait for chat requests with this model and system prompt."""
    return {"model": model, "system": system.replace("\r\n", "\n").strip()}
