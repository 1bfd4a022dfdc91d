"""Load and timing over a Unix socket, with as little of the client's own time in it as Python allows."""

import asyncio
import socket
import time
from contextlib import contextmanager

import msgspec
import numpy as np
import psutil

from semcached.client import wire


def message(route, **body):
    return wire.frame(route, body)


class Line:
    """One kept-alive connection."""

    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(path))

    def send(self, request):
        """Milliseconds until the whole reply is in, and the reply."""
        started = time.perf_counter()
        self._socket.sendall(request)
        head, _, body = self._socket.recv(2**20).partition(wire.END_OF_HEAD)
        length = wire.body_length(head)
        while len(body) < length:
            body += self._socket.recv(2**20)
        return (time.perf_counter() - started) * 1000, msgspec.json.decode(body)

    def times(self, requests):
        return [self.send(request)[0] for request in requests]


async def crowd(path, requests, clients):
    """Sends `requests` over that many connections at once. Returns the replies."""
    queue, replies = iter(requests), []

    async def client():
        reader, writer = await asyncio.open_unix_connection(str(path))
        for request in queue:
            writer.write(request)
            head = await reader.readuntil(wire.END_OF_HEAD)
            replies.append(msgspec.json.decode(await reader.readexactly(wire.body_length(head))))
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return replies


def milliseconds(action, *arguments, **keywords):
    started = time.perf_counter()
    action(*arguments, **keywords)
    return (time.perf_counter() - started) * 1000


def median(values):
    return float(np.median(list(values)))


def p99(values):
    return float(np.percentile(values, 99))


def resident_mb(running):
    return psutil.Process(running.process.pid).memory_info().rss / 1e6


class Figures(dict):
    """Prints each figure as it is measured."""

    def __setitem__(self, name, value):
        super().__setitem__(name, value)
        print(f"{name:72} {f'{value:,.3f}' if isinstance(value, float) else value}", flush=True)

    @contextmanager
    def seconds(self, name):
        started = time.perf_counter()
        yield
        self[f"{name}, s"] = time.perf_counter() - started

    def save(self, path):
        if path:
            path.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
