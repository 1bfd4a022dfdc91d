"""The sidecar as an aiohttp application."""

from collections.abc import AsyncIterator

from aiohttp import web

from semcached.config import Config
from semcached.engine import Engine
from semcached.proxy.sidecar import Sidecar
from semcached.proxy.upstream import base_url

_SIDECAR = web.AppKey("sidecar", Sidecar)


def make_app(engine: Engine, config: Config) -> web.Application:
    """Serve it with `handler_cancellation=True`, or a generation goes on after its last client has left.

    Leave aiohttp's access log off: some gateways take their key in the query.
    """
    base_url(config.proxy)  # refuses a bad setting before anything listens

    async def lifetime(app: web.Application) -> AsyncIterator[None]:
        app[_SIDECAR] = Sidecar(engine, config)
        yield
        await app[_SIDECAR].close()

    async def handle(request: web.Request) -> web.StreamResponse:
        return await request.app[_SIDECAR].handle(request)

    app = web.Application(client_max_size=config.proxy.max_body)
    app.cleanup_ctx.append(lifetime)
    app.router.add_route("*", "/{path:.*}", handle)
    return app
