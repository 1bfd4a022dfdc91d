"""What the sidecar reads from headers, and what it writes in them."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from multidict import CIMultiDict, CIMultiDictProxy

from semcached.errors import InvalidError
from semcached.records import DEFAULT, LookupReply, Name, Source, Ttl

Headers = CIMultiDict[str] | CIMultiDictProxy[str]
Pairs = list[tuple[str, str]]
Role = Literal["credential", "user", "option"]

REQUEST_ID = "Semcached-Request-Id"
OF_THE_BODY = ("Content-Type", "Content-Encoding", "Cache-Control", "Retry-After", "X-Accel-Buffering")
_OURS = re.compile(r"(?:x-)?semcached-(.*)")
_CONTROLS: dict[str, Any] = {
    "profile": Name,
    "kb-version": Name,
    "ttl": Ttl,
    "sources": Annotated[list[Source], Meta(max_length=1000)],
}
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
)
_DECODED_BY_AIOHTTP = ("gzip", "deflate", "br", "zstd")
# Gateways name their headers freely, so these go by the words in a name. The first that matches decides.
_ROLES: dict[Role | None, re.Pattern[str]] = {
    None: re.compile(r"^(user-agent|x-stainless-.*|sec-.*|(x-)?semcached-.*)$|idempotency|[cx]srf"),
    "credential": re.compile(r"auth|key|token|secret|jwt|cookie|tenant|\borg|project|workspace|^origin$"),
    "user": re.compile(r"user"),
    "option": re.compile(r"^(anthropic|openai)-|model"),
}


class Controls(Struct, kw_only=True):
    """What a request's headers ask of the cache."""

    profile: str = DEFAULT
    kb_version: str | None = None
    ttl: float | None = None
    sources: list[str] = []
    no_cache: bool = False
    no_store: bool = False
    only_if_cached: bool = False
    max_age: float | None = None


class Caller(Struct):
    """The headers that bear on who may see an answer, or on what it says."""

    credential: str  # a digest, also of the lack of any
    user: Pairs
    options: Pairs
    headers: Pairs  # all three kinds as sent, for the sidecar's own calls on this caller's behalf


def read_controls(headers: Headers) -> Controls:
    """A mistake is refused: falling back to the default profile could serve another profile's answer."""
    given: dict[str, list[str]] = {}
    for name, value in headers.items():
        if ours := _OURS.fullmatch(name.lower()):
            given.setdefault(ours[1], []).append(value)
    given.pop("request-id", None)
    values = {name.replace("-", "_"): _read_control(name, texts) for name, texts in given.items()}
    directives = _directives(headers.getall("Cache-Control", ()))
    age = directives.get("max-age")
    return Controls(
        **values,
        no_cache="no-cache" in directives,
        no_store="no-store" in directives,
        only_if_cached="only-if-cached" in directives,
        max_age=None if age is None else int(age) if re.fullmatch(r"[0-9]{1,12}", age) else 0,
    )


def read_caller(headers: Headers, query: str, named_credentials: tuple[str, ...]) -> Caller:
    found: dict[Role, Pairs] = {"credential": [], "user": [], "option": []}
    for name, value in headers.items():
        if role := _role(name, named_credentials):
            found[role].append((name.lower(), value))
    for pairs in found.values():
        pairs.sort(key=lambda pair: pair[0])
    credential = credential_digest(found["credential"], query)
    return Caller(credential, found["user"], found["option"], [pair for pairs in found.values() for pair in pairs])


def credential_digest(headers: Pairs, query: str) -> str:
    """Some gateways take their key in the query."""
    return hashlib.sha256(ascii((headers, query)).encode()).hexdigest()[:32]


def end_to_end(headers: Headers) -> CIMultiDict[str]:
    """The headers that a proxy passes on, for a body that aiohttp has already decompressed."""
    dropped = _HOP_BY_HOP | _directives(headers.getall("Connection", ())).keys()
    if headers.get("Content-Encoding", "").lower() in _DECODED_BY_AIOHTTP:
        dropped |= {"content-encoding", "content-length"}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def for_upstream(headers: Headers) -> CIMultiDict[str]:
    passed = CIMultiDict(pair for pair in end_to_end(headers).items() if not _OURS.fullmatch(pair[0].lower()))
    passed["Accept-Encoding"] = "identity"
    return passed


def hit_headers(found: LookupReply) -> Pairs:
    ttl = "" if found.expires_in is None else f"; ttl={int(found.expires_in)}"
    return [
        ("Cache-Status", f"semcached; hit{ttl}; detail={found.status}"),
        ("Age", str(max(0, int(found.age or 0)))),
        (REQUEST_ID, found.request_id),
    ]


def forward_headers(found: LookupReply, forward: str, *notes: str) -> Pairs:
    """`forward` and `notes` are RFC 9211's. Only the reason's code is told: its evidence may quote other askers."""
    status = "; ".join(["semcached", f"fwd={forward}", *notes, f"detail={found.code}"])
    return [("Cache-Status", status), (REQUEST_ID, found.request_id)]


def _read_control(name: str, texts: list[str]) -> Any:
    header = f"Semcached-{name.title()}"
    if name not in _CONTROLS:
        raise InvalidError(f"unknown header {header}; there are Semcached-Profile, -KB-Version, -Sources and -TTL")
    if name != "sources" and len(set(texts)) > 1:
        raise InvalidError(f"{header} is given twice")
    try:
        joined = ",".join(texts).encode().decode()  # aiohttp leaves surrogates for bytes that are not UTF-8
        value = [part.strip() for part in joined.split(",") if part.strip()] if name == "sources" else texts[0]
        return msgspec.convert(value, _CONTROLS[name], strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidError(f"{header}: {'not UTF-8' if isinstance(error, UnicodeError) else error}") from error


def _directives(values: Iterable[str]) -> dict[str, str]:
    parts = (part.partition("=") for value in values for part in value.split(","))
    return {name.strip().lower(): argument.strip(' "') for name, _, argument in parts}


@lru_cache(maxsize=1024)
def _role(name: str, named_credentials: tuple[str, ...]) -> Role | None:
    if name.lower() in map(str.lower, named_credentials):
        return "credential"
    return next((role for role, pattern in _ROLES.items() if pattern.search(name.lower())), None)
