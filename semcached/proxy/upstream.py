"""Calls to the model's server, each under a deadline. None is retried, because clients retry."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import msgspec
from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from semcached.config import ProxySettings
from semcached.errors import InvalidError, UnavailableError
from semcached.proxy.access import host_of, is_loopback
from semcached.proxy.formats.chat import Json
from semcached.proxy.headers import Caller
from semcached.records import LONGEST_BODY

REFUSALS = (401, 403, 407)  # statuses that are about the credential
OUTAGES = (502, 503, 504)
_CONNECT_SECONDS = 5
_IDLE_SECONDS = 2  # under the 5 after which llama.cpp and uvicorn close an idle connection
_MOST_CONNECTIONS = 1024


class UpstreamError(UnavailableError):
    code = "upstream_failed"
    status = 502


class UpstreamDownError(UpstreamError):
    code = "upstream_down"


class UpstreamTimeoutError(UpstreamError):
    code = "upstream_timeout"
    status = 504


class UpstreamBusyError(UpstreamError):
    code = "upstream_busy"
    status = 503


class Call(Struct):
    method: str
    target: str  # the path and query, encoded as the client sent them
    headers: CIMultiDict[str]
    body: bytes | aiohttp.StreamReader | None = None

    @classmethod
    def on_behalf_of(cls, caller: Caller, target: str, fields: Json | None = None) -> "Call":
        headers = CIMultiDict([*caller.headers, ("Accept-Encoding", "identity")])
        if fields is None:
            return cls("GET", target, headers)
        headers["Content-Type"] = "application/json"
        return cls("POST", target, headers, msgspec.json.encode(fields))


def base_url(settings: ProxySettings) -> str:
    """Checks `upstream`. A closing /v1, as OpenAI's clients want it, is dropped: requests bring their own."""
    try:
        url = URL(settings.upstream or "")
    except ValueError:
        url = URL()
    if url.user or url.password or url.query_string:
        raise InvalidError("the upstream's URL cannot carry a credential or a query; clients send their own")
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidError("the upstream must be a URL such as http://127.0.0.1:11434")
    listen = host_of(settings.listen)
    same_host = url.host == listen or (url.host in ("localhost", "127.0.0.1") and listen in ("localhost", "0.0.0.0"))
    if (same_host or (url.host == "localhost" and is_loopback(listen))) and settings.listen.endswith(f":{url.port}"):
        raise InvalidError(f"the upstream is the sidecar's own address, {settings.listen}")
    return str(url.with_fragment(None)).rstrip("/").removesuffix("/v1")


class Upstream:
    def __init__(self, settings: ProxySettings) -> None:
        self.url = base_url(settings)
        self._settings = settings
        self._late = f"the model at {self.url} did not answer in time"
        self._slots = asyncio.Semaphore(settings.max_generations)
        self._queued = 0
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=_MOST_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(
                total=None, connect=settings.timeout, sock_connect=_CONNECT_SECONDS, sock_read=settings.timeout
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving before the reply's end closes the connection, which is how a server learns to stop generating."""
        if self._session.closed:
            raise UpstreamDownError("the sidecar is stopping")
        url = URL(self.url + call.target, encoded=True)
        uploading = isinstance(call.body, aiohttp.StreamReader)  # takes as long as the client does
        try:
            async with asyncio.timeout(None if uploading else self._settings.timeout):
                response = await self._session.request(
                    call.method, url, headers=call.headers, data=call.body, allow_redirects=False
                )
            async with response:
                yield response
        except TimeoutError as error:
            raise UpstreamTimeoutError(self._late) from error
        except aiohttp.ClientConnectorError as error:
            raise UpstreamDownError(f"the model at {self.url} cannot be reached") from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:  # their messages can quote headers
            raise UpstreamError(f"the model at {self.url} broke off its reply") from error

    async def fetch(self, call: Call, seconds: float) -> tuple[aiohttp.ClientResponse, bytes]:
        """A short reply, whole."""
        try:
            async with asyncio.timeout(seconds), self.open(call) as response:
                body = bytearray()
                while len(body) < LONGEST_BODY and (data := await response.content.readany()):
                    body += data
                return response, bytes(body)
        except TimeoutError as error:
            raise UpstreamTimeoutError(self._late) from error

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Misses queue here, so that a flush or a mass expiry does not reach the model all at once."""
        if self._slots.locked() and self._queued >= self._settings.max_queued:
            raise UpstreamBusyError("too many requests are waiting for the model")
        self._queued += 1
        try:
            async with asyncio.timeout(self._settings.timeout):
                await self._slots.acquire()
        except TimeoutError as error:
            raise UpstreamBusyError("the request waited too long for the model") from error
        finally:
            self._queued -= 1
        try:
            yield
        finally:
            self._slots.release()
