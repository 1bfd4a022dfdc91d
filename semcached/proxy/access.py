"""Which requests the sidecar lets through at all."""

import ipaddress
import re
import socket
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import unquote

from semcached.config import ProxySettings
from semcached.errors import SemcachedError

# A list of what is open, since servers keep adding ways to load, delete and inspect things.
_INFERENCE = re.compile(
    r"""/api/(chat|generate|embed|embeddings|show)
    |(/v1)?/(chat/completions|completions?|embeddings?|responses|rerank|reranking|score|classify|pooling)
    |(/v1)?/(tokenize|detokenize|infill|apply-template|moderations|systemone)|/v2/(rerank|embed)
    |/v1/(messages|messages/count_tokens|responses/(input_tokens|compact|[\w-]+/cancel))
    |/v1/(audio/(speech|transcriptions|translations)|images/(generations|edits|variations))""",
    re.VERBOSE,
)
_LISTINGS = re.compile(
    r"/|/api/(tags|ps|version)|/(version|ping|props|models)|(/v1)?/health|/v1/models(/.+)?"
    r"|/v1/responses/[\w-]+(/input_items)?"
)
_ROUTES = {"POST": [_INFERENCE], "GET": [_LISTINGS], "HEAD": [_LISTINGS], "OPTIONS": [_INFERENCE, _LISTINGS]}
_MOVES_THE_PATH = re.compile(r"(^|/)\.\.?([/;]|$)|\\|%")


class ForbiddenError(SemcachedError):
    code = "forbidden"
    status = 403


def check_route(method: str, raw_path: str, settings: ProxySettings) -> None:
    path = unquote(raw_path)
    opened = is_open_by_default(method, path) or any(fnmatchcase(path, pattern) for pattern in settings.open_routes)
    if not opened or _MOVES_THE_PATH.search(path):
        raise ForbiddenError(f"{method} {raw_path!a} is closed; `open_routes` under [proxy] can open it")


def is_open_by_default(method: str, path: str) -> bool:
    return any(routes.fullmatch(path.rstrip("/") or "/") for routes in _ROUTES.get(method, ()))


@lru_cache(maxsize=256)
def check_host(header: str, settings: ProxySettings) -> None:
    """A web page reaches loopback by pointing its own name there. The upstream cannot tell, as we rewrite `Host`."""
    name = host_of(header)
    if not settings.allowed_hosts and not is_loopback(host_of(settings.listen)):
        return
    local = ("", "localhost", "*.localhost", "*.local", "*.internal", socket.gethostname())
    if _address(name) or any(fnmatchcase(name, pattern.lower()) for pattern in (*local, *settings.allowed_hosts)):
        return
    raise ForbiddenError(f"unfamiliar Host {name!a}; `allowed_hosts` under [proxy] can allow it")


def host_of(address: str) -> str:
    return re.sub(r":\d*$", "", address).strip("[]").lower()


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host in ("localhost", "")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
