"""What both clients share: finding the daemon, framing a call, and what to store after a miss."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from semcached import errors
from semcached.config import SYSTEM_SOCKET, Config, load_config
from semcached.errors import InvalidError, SemcachedError, UnavailableError
from semcached.records import LookupReply, Question, StoreRequest

T = TypeVar("T")
ADDRESS_FILE = "address"  # in the data directory: where its daemon listens
END_OF_HEAD = b"\r\n\r\n"
_CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ERRORS = {
    kind.code: kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, SemcachedError)
}


class Generated(NamedTuple):
    """What `generate` may return instead of a string, to tell the cache more."""

    text: str
    sources: tuple[str, ...] = ()
    tokens: int = 0
    used_tools: bool = False
    uncertain: bool = False
    personal: bool = False


class Answer(str):
    """The answer's text. `lookup` is None if the daemon could not be asked."""

    lookup: LookupReply | None = None

    @property
    def cached(self) -> bool:
        return self.lookup is not None and self.lookup.hit

    @property
    def request_id(self) -> str | None:
        return self.lookup.request_id if self.lookup else None


def answer_of(text: str, lookup: LookupReply | None) -> Answer:
    answer = Answer(text)
    answer.lookup = lookup
    return answer


def lookup_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Those of `get_or_generate`'s keywords that the lookup takes."""
    only_stored = set(StoreRequest.__struct_fields__) - set(Question.__struct_fields__)
    return {name: value for name, value in fields.items() if name not in only_stored}


def store_fields(fields: dict[str, Any], made: Generated, miss: LookupReply, seconds: float) -> dict[str, Any]:
    stored = {name: value for name, value in fields.items() if name in StoreRequest.__struct_fields__}
    told = {name: value for name, value in made._asdict().items() if value and name != "text"}
    sources = [*stored.get("sources", ()), *made.sources]
    return stored | told | {"sources": sources, "request_id": miss.request_id, "latency_ms": seconds * 1000}


def candidate_sockets(config: Config) -> list[Path]:
    """Where to look for a daemon, in order. Naming a socket or a data directory rules out the system's."""
    sockets = [config.own_socket]
    address = config.data_dir / ADDRESS_FILE
    chose_data_dir = config.data_dir != Config().data_dir
    if (chose_data_dir or not config.socket) and os.access(address, os.R_OK):
        sockets.append(Path(address.read_text()))
    if not (config.socket or chose_data_dir):
        sockets.append(SYSTEM_SOCKET)
    return sockets


def sockets_for(socket: str | os.PathLike[str] | None) -> list[Path]:
    return [Path(socket)] if socket else candidate_sockets(load_config())


def frame(route: str, request: msgspec.Struct | None) -> bytes:
    try:
        body = b"" if request is None else msgspec.json.encode(request)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"the request cannot be sent as JSON: {error}") from error
    method = "GET" if request is None else "POST"
    return f"{method} {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def body_length(head: bytes) -> int:
    if match := _CONTENT_LENGTH.search(head):
        return int(match[1])
    raise ConnectionError("the reply has no length")


def unframe(head: bytes, body: bytes, reply: type[T]) -> T:
    try:
        if head[9:12] == b"200":
            return msgspec.json.decode(body, type=reply)
        error = msgspec.json.decode(body, type=dict[str, dict[str, str]])["error"]
        raise _ERRORS.get(error["code"], SemcachedError)(error["message"])
    except (msgspec.DecodeError, KeyError) as cause:
        raise UnavailableError(f"the reply is not semcached's: {cause}") from cause


class NoDaemonError(UnavailableError):
    """Nothing listens on any of the sockets tried."""

    def __init__(self, sockets: list[Path]) -> None:
        super().__init__(f"no daemon listens on {' or '.join(map(str, sockets))}")


def unreachable(path: Path | None, error: BaseException) -> UnavailableError:
    cause = "no reply in time" if isinstance(error, TimeoutError) else getattr(error, "strerror", None) or error
    return UnavailableError(f"cannot use the daemon at {path}: {cause}")
