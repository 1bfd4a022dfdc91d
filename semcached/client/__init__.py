"""Clients of the daemon's socket. They import neither the engine nor the encoder."""

from semcached.client.aio import AsyncClient
from semcached.client.sync import Client
from semcached.client.wire import Answer, Generated

__all__ = ["Answer", "AsyncClient", "Client", "Generated"]
