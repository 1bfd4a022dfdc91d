"""Moves a reply from the upstream into a flight, and from a flight to a client."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import aiohttp
import msgspec
from aiohttp import web
from multidict import CIMultiDict

from semcached.errors import SemcachedError
from semcached.proxy.flight import Flight, Seat
from semcached.proxy.formats import error_format
from semcached.proxy.formats.base import Completion, Transcript
from semcached.proxy.headers import Pairs, end_to_end
from semcached.proxy.upstream import UpstreamError

Keep = Callable[[Completion, float], Awaitable[bool]]  # takes the seconds spent too, and says whether it stored


async def fill(flight: Flight, reply: aiohttp.ClientResponse, transcript: Transcript | None, keep: Keep | None) -> None:
    flight.status, flight.headers = reply.status, end_to_end(reply.headers)
    if not transcript or reply.status != 200:
        async for data in reply.content.iter_any():
            await flight.publish(data)
        return
    flight.headers.popall("Content-Length", None)  # an error event may be added
    ended = False
    while True:
        data = await reply.content.readany()
        ready = transcript.feed(data) if data else transcript.close()
        flight.reply_id = transcript.reply_id
        if transcript.ended and not ended:
            # Only the last line waits for the store: a client that has seen the end may ask again and expect a hit.
            last_line = ready.rstrip().rfind(b"\n") + 1 if transcript.chat.stream else 0
            await flight.publish(ready[:last_line])
            ready = ready[last_line:]
            ended, completion = True, transcript.completion()
            flight.stored = (
                await keep(completion, time.monotonic() - flight.started_at) if keep and completion else False
            )
            flight.end(completion)
        if not data and transcript.cut_short:
            await flight.publish(ready + b"\n" if _is_whole(ready) else b"")
            raise UpstreamError("the model's stream stopped before its end")
        await flight.publish(ready)
        if not data:
            return


async def deliver(
    request: web.Request,
    flight: Flight,
    seat: Seat,
    first: bytes,
    headers: CIMultiDict[str],
    *,
    patience: float,
    events: bool,
    new_id: str | None = None,
) -> web.StreamResponse:
    """`events` says that the body is a stream in the route's format, to which an error event can be added."""

    def renamed(chunk: bytes) -> bytes:
        if not (new_id and flight.reply_id):
            return chunk
        for space in (b"", b" "):
            old, new = (b'"id":%b%b' % (space, msgspec.json.encode(name)) for name in (flight.reply_id, new_id))
            chunk = chunk.replace(old, new)
        return chunk

    if flight.is_read_out(seat):
        return web.Response(status=flight.status, headers=headers, body=renamed(first))
    response = web.StreamResponse(status=flight.status, headers=headers)
    chunk, failed = first, False
    try:
        await response.prepare(request)
        while chunk:
            async with asyncio.timeout(patience):
                await response.write(renamed(chunk))
            try:
                chunk = b"" if failed else await flight.read(seat)
            except SemcachedError as error:
                wire = error_format(request.path)
                chunk, failed = wire.error_event(wire.error(error.status, error.code, str(error))) * events, True
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    if failed and request.transport:
        request.transport.close()  # ending the body properly would make a cut answer look whole
    return response


def error_response(request: web.Request, error: SemcachedError, headers: Pairs | None = None) -> web.Response:
    body = error_format(request.path).error(error.status, error.code, f"semcached: {error}")
    response = web.json_response(body, status=error.status, headers=headers)
    if error.status == 503:
        response.headers["Retry-After"] = "1"
    return response


def _is_whole(line: bytes) -> bool:
    """Half an event would fail in the client's parser before it reached our error."""
    try:
        msgspec.json.decode(line.removeprefix(b"data:"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
