"""An entry, its address and its bytes."""

import zlib
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from semcached.errors import InvalidError, TooLargeError
from semcached.records import DEEPEST_NESTING, Context


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def _number(data: bytes) -> int:
    """63 bits, which both SQLite and usearch take as a key. Equal numbers are confirmed against the entry."""
    return int.from_bytes(blake2b(data, digest_size=8).digest()) >> 1


def answer_hash(answer: str) -> int:
    return _number(answer.encode())


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise TooLargeError(f"JSON may nest {DEEPEST_NESTING} levels deep at most")


def context_hash(context: Context | None, template: str = "") -> bytes:
    """Empty for no context. Only this hash is stored, so a credential in a context never reaches the disk."""
    if not context and not template:
        return b""
    try:
        encoded = msgspec.json.encode([context or None, template], order="sorted")
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"the context is not usable JSON: {error}") from error
    if encoded.count(b"{") + encoded.count(b"[") > DEEPEST_NESTING:
        check_nesting(context)
    return digest(encoded)


class Scope(NamedTuple):
    profile: str
    kb_version: str
    context: bytes
    shard: int
    id: int

    def entry_id(self, key: bytes) -> int:
        """An id always stands for the same question, so even a stale index cannot lead to another's answer."""
        return _number(self.id.to_bytes(8) + key)


@lru_cache(maxsize=4096)
def scope_of(profile: str, kb_version: str, context: bytes) -> Scope:
    shard = msgspec.msgpack.encode([profile, kb_version])
    return Scope(profile, kb_version, context, _number(shard), _number(shard + b"/" + context))


class Entry(msgspec.Struct, omit_defaults=True, kw_only=True):
    profile: str
    kb_version: str
    context: bytes
    key: bytes  # the digest of the normalised question, or of a payload's fingerprint
    question: str
    answer: str
    created: float
    expires: float
    payload: bool = False
    reviewed: bool = False
    sources: list[str] = []
    origin: str | None = None
    parent: int | None = None
    tokens: int = 0
    latency_ms: float = 0
    extra: Context | None = None
    flags: int = 0
    rejected: list[str] = []

    @property
    def scope(self) -> Scope:
        return scope_of(self.profile, self.kb_version, self.context)

    @property
    def id(self) -> int:
        return self.scope.entry_id(self.key)

    @property
    def curated(self) -> bool:
        """An operator put it here, so it may serve every context that it is bound to."""
        return self.reviewed or self.origin is not None

    def to_bytes(self) -> bytes:
        body = msgspec.msgpack.encode(self)
        return zlib.crc32(body).to_bytes(4) + body

    @staticmethod
    def from_bytes(stored: object) -> "Entry | None":
        """None if the bytes are damaged: SQLite does not notice a flipped bit inside a value."""
        if not isinstance(stored, bytes) or not (body := stored[4:]) or zlib.crc32(body) != int.from_bytes(stored[:4]):
            return None
        return _decode(body)


_decode = msgspec.msgpack.Decoder(Entry).decode


def public_id(entry_id: int) -> str:
    return f"{entry_id:016x}"
