"""Builds the parts, and owns the lock, signals, readiness and upkeep."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import uvloop
from aiohttp import web
from msgspec.structs import replace

from semcached import systemd
from semcached.admin import Admin
from semcached.api import Api
from semcached.client.wire import ADDRESS_FILE
from semcached.config import Config
from semcached.engine import Engine
from semcached.errors import UnavailableError
from semcached.listeners import BACKLOG, tcp_listener, unix_listener
from semcached.store.opened import Store
from semcached.upkeep import Upkeep

log = logging.getLogger(__name__)
DRAIN_SECONDS = 5  # aiohttp waits this long for requests to end, and as long again once it has cancelled them
COMMAND_PATIENCE = 10  # seconds that a command waits for another to let go of the store
GIL_SLICE = 0.0003  # seconds; at Python's 5 ms, an exact hit would queue behind each worker thread


@asynccontextmanager
async def open_engine(config: Config, *, patience: float = 0) -> AsyncIterator[Engine]:
    """The engine on a locked data directory. The encoder loads when first needed."""
    async with AsyncExitStack() as stack:
        store = Store(config, patience=patience)
        stack.callback(store.close)
        engine = Engine(config, store)
        stack.callback(engine.recorder.close)
        stack.callback(engine.background.stop)
        upkeep = Upkeep(engine)
        task = asyncio.create_task(upkeep.run())
        try:
            yield engine
        finally:
            task.cancel()
            with suppress(UnavailableError):
                await upkeep.save(closing=True)


async def _serve_on(stack: AsyncExitStack, runner: web.BaseRunner, listener: socket.socket) -> None:
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.SockSite(runner, listener, backlog=BACKLOG).start()


def _api_runner(config: Config, engine: Engine) -> web.ServerRunner:
    server = web.Server(Api(engine, Admin(config, engine)).handle, access_log=None)
    return web.ServerRunner(server, shutdown_timeout=DRAIN_SECONDS)


def serve(config: Config, on_ready: Callable[[dict[str, str]], None]) -> None:
    """Runs until SIGTERM or SIGINT. `on_ready` is told the addresses."""
    sys.setswitchinterval(GIL_SLICE)
    uvloop.run(_serve(config, on_ready))


async def _serve(config: Config, on_ready: Callable[[dict[str, str]], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    inherited = systemd.inherited_sockets()
    unix = next((listener for listener in inherited if listener.family == socket.AF_UNIX), None)
    tcp = next((listener for listener in inherited if listener.family != socket.AF_UNIX), None)
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(open_engine(config))
        unix = unix or stack.enter_context(unix_listener(config.own_socket, config.socket_group))
        addresses = {"socket": unix.getsockname(), "data_dir": str(config.data_dir)}
        stack.enter_context(_advertised(config.data_dir / ADDRESS_FILE, addresses["socket"]))
        await _serve_on(stack, _api_runner(config, engine), unix)
        if config.proxy.upstream:
            addresses["proxy"] = await _serve_proxy(stack, config, engine, tcp)
        elif tcp:
            log.warning("systemd passed a TCP socket, but with no upstream configured nothing answers on it")
        gc.freeze()  # the modules are here to stay, so spare the collector from walking them
        engine.background.start()
        on_ready(addresses)
        await _report_until(stop, engine)


async def _serve_proxy(stack: AsyncExitStack, config: Config, engine: Engine, inherited: socket.socket | None) -> str:
    from semcached.proxy.server import make_app

    listener = inherited or stack.enter_context(tcp_listener(config.proxy.listen))
    host, port = listener.getsockname()[:2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if inherited:
        config = replace(config, proxy=replace(config.proxy, listen=address))
    app = make_app(engine, config)
    await _serve_on(
        stack, web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=DRAIN_SECONDS), listener
    )
    return address


async def _report_until(stop: asyncio.Event, engine: Engine) -> None:
    systemd.notify("READY=1")
    watchdog, status = systemd.watchdog_interval(), None
    while not stop.is_set():
        if watchdog:
            systemd.notify("WATCHDOG=1")
        if status != (status := engine.background.status()):
            systemd.notify(f"STATUS={status}")
            log.info("%s", status)
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), min(watchdog or 1, 1))
    systemd.notify("STOPPING=1")


@contextmanager
def _advertised(file: Path, address: str) -> Iterator[None]:
    """Lets a command that knows only the data directory find the socket."""
    with suppress(OSError):
        file.write_text(address)
    try:
        yield
    finally:
        with suppress(OSError):
            file.unlink()


@contextmanager
def embedded(config: Config) -> Iterator[Path]:
    """A private daemon on a thread of this process, so that a command runs the same code with or without one."""
    config = replace(config, log_requests=False, lookup_deadline=60)
    started: Future[Callable[[], object]] = Future()

    async def run(path: Path) -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            try:
                engine = await stack.enter_async_context(open_engine(config, patience=COMMAND_PATIENCE))
                await _serve_on(stack, _api_runner(config, engine), stack.enter_context(unix_listener(path)))
            except Exception as error:
                started.set_exception(error)
                return
            started.set_result(lambda: loop.call_soon_threadsafe(stop.set))
            await stop.wait()

    with tempfile.TemporaryDirectory(prefix="semcached-", dir="/tmp") as folder:  # $TMPDIR may be too long
        path = Path(folder) / "s"
        thread = threading.Thread(target=lambda: uvloop.run(run(path)), name="daemon", daemon=True)
        thread.start()
        stop = started.result()
        try:
            yield path
        finally:
            stop()
            thread.join()
