"""The real engine on a store of its own, for trying things without touching the cache."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from semcached.config import Config
from semcached.daemon import open_engine
from semcached.engine import Engine

PATIENCE = 600  # seconds; a busy machine must not turn lookups into misses


@asynccontextmanager
async def scratch_engine(config: Config, **overrides: Any) -> AsyncIterator[Engine]:
    """`overrides` apply to every profile. Audits are off, so that the same input gives the same result."""
    overrides = {"enabled": True, **overrides, "audit_rate": 0, "judge": False}
    with tempfile.TemporaryDirectory(prefix="semcached-") as folder:
        private = msgspec.structs.replace(
            config,
            data_dir=Path(folder),
            socket=None,
            log_requests=False,
            lookup_deadline=PATIENCE,
            profiles={name: settings | overrides for name, settings in config.profiles.items()},
            **overrides,
        )
        async with open_engine(private) as engine:
            await engine.settle()
            yield engine
