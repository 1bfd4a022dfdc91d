"""The socket's routes."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

from semcached import records
from semcached.admin import Admin
from semcached.engine import Engine
from semcached.errors import InvalidError, NotFoundError, SemcachedError, TooLargeError

log = logging.getLogger(__name__)
_JSON = {"Content-Type": "application/json"}
_TOO_LARGE = f"a request's body may have {records.LONGEST_BODY // 2**20} MiB at most"


class WrongMethodError(InvalidError):
    code = "method_not_allowed"
    status = 405


class Api:
    """A handler for aiohttp's low-level server: a dictionary routes faster than an application does."""

    def __init__(self, engine: Engine, admin: Admin) -> None:
        self._engine, self._admin = engine, admin
        self._gets: dict[str, Callable[[], Awaitable[object]]] = {
            "/health": self._health,
            "/v1/stats": admin.stats,
            "/metrics": self._metrics,
        }
        posts: dict[str, tuple[type, Callable[[Any], Awaitable[object]]]] = {
            "/v1/lookup": (records.LookupRequest, engine.lookup),
            "/v1/store": (records.StoreRequest, engine.store),
            "/v1/store_many": (records.StoreManyRequest, self._store_many),
            "/v1/feedback": (records.FeedbackRequest, engine.evidence.feedback),
            "/v1/verdict": (records.VerdictRequest, engine.evidence.verdict),
            "/v1/flush": (records.FlushRequest, admin.flush),
            "/v1/entries": (records.ListRequest, admin.entries),
            "/v1/import": (records.ImportRequest, admin.import_entries),
            "/v1/profile": (records.ProfileRequest, admin.profile),
            "/v1/samples": (records.SamplesRequest, admin.samples),
            "/v1/check": (records.CheckRequest, admin.check),
        }
        self._posts = {path: (msgspec.json.Decoder[Any](kind), action) for path, (kind, action) in posts.items()}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            reply = await self._route(request)
            return (
                reply
                if isinstance(reply, web.Response)
                else web.Response(body=msgspec.json.encode(reply), headers=_JSON)
            )
        except SemcachedError as error:
            return _failure(error)
        except ConnectionError:
            return _failure(InvalidError("the request was cut short"))
        except Exception:
            log.exception("%s failed", request.path)
            return _failure(SemcachedError("the daemon failed; its log has the cause"))

    async def _route(self, request: web.BaseRequest) -> object:
        path = request.path
        if request.method == "POST" and (route := self._posts.get(path)):
            decoder, action = route
            return await action(_decode(decoder, await _body(request)))
        if request.method == "GET" and path in self._gets:
            return await self._gets[path]()
        if path in self._posts or path in self._gets:
            raise WrongMethodError(f"{path} takes {'POST' if path in self._posts else 'GET'}")
        raise NotFoundError(f"there is no route {path[:100]!r}")

    async def _health(self) -> records.Health:
        return self._engine.health()

    async def _store_many(self, request: records.StoreManyRequest) -> records.StoreManyReply:
        return records.StoreManyReply(await self._engine.store_many(request.entries))

    async def _metrics(self) -> web.Response:
        from semcached import metrics  # prometheus_client would slow every start

        body = metrics.exposition(await self._admin.stats())
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})


async def _body(request: web.BaseRequest) -> bytes:
    content = request.content
    if content.is_eof() and content.total_bytes <= records.LONGEST_BODY:
        return content.read_nowait()
    if (request.content_length or 0) > records.LONGEST_BODY:
        raise TooLargeError(_TOO_LARGE)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        return await request.clone(client_max_size=records.LONGEST_BODY).read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLargeError(_TOO_LARGE) from None


def _decode(decoder: msgspec.json.Decoder[Any], body: bytes) -> object:
    try:
        return decoder.decode(body)
    except RecursionError:
        raise TooLargeError(f"JSON may nest {records.DEEPEST_NESTING} levels deep at most") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidError(str(error)[:300]) from error


def _failure(error: SemcachedError) -> web.Response:
    body = msgspec.json.encode({"error": {"code": error.code, "message": str(error)}})
    return web.Response(status=error.status, body=body, headers=_JSON)
