"""What the commands share: where the cache is, and how to print."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from semcached.client import Client
from semcached.client.wire import NoDaemonError, candidate_sockets
from semcached.config import Config, load_config
from semcached.records import DEFAULT

COMMAND_TIMEOUT = 600  # seconds; flushing or checking a large store is slow
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
profile_option = click.option("--profile", default=DEFAULT, show_default=True, help="The profile to use.")
version_option = click.option("--kb-version", help="The knowledge-base version.  [default: the profile's current one]")


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that locate the cache, and passes the command a `config` in their place."""

    @click.option("--data-dir", type=click.Path(path_type=Path), metavar="DIR", help="The data directory.")
    @click.option("--socket", type=click.Path(path_type=Path), help="The daemon's socket.")
    @click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The TOML configuration.")
    @functools.wraps(command)
    def run(*, config: Path | None, data_dir: Path | None, socket: Path | None, **options: Any) -> None:
        click.get_current_context().meta["named_socket"] = socket is not None
        command(config=load_config(config, data_dir=data_dir, socket=socket), **options)

    return run


@contextmanager
def connect(config: Config) -> Iterator[Client]:
    """A client of the running daemon or, without one, of a private daemon that lives as long as the block."""
    for path in candidate_sockets(config):
        try:
            client = Client(path, timeout=COMMAND_TIMEOUT).connect()
        except NoDaemonError:
            continue
        click.echo(f"Using the daemon at {path}", err=True)
        with client:
            yield client
        return
    if click.get_current_context().meta["named_socket"] and config.data_dir == Config().data_dir:
        raise NoDaemonError([config.own_socket])  # the default store is not the one that was meant
    from semcached.daemon import embedded

    click.echo(f"No daemon is running; using the store in {config.data_dir}", err=True)
    with embedded(config) as path, Client(path, timeout=COMMAND_TIMEOUT) as client:
        yield client


def plain(text: str) -> str:
    """Cached text with nothing left in it that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    click.echo(plain(text))


def say_json(value: object) -> None:
    text = msgspec.json.encode(value).decode()
    click.echo(_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))
