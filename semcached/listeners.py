"""The sockets that the daemon listens on."""

import ipaddress
import logging
import os
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from semcached.errors import InvalidError, LockedError

log = logging.getLogger(__name__)
LONGEST_SOCKET_PATH = 103  # bytes, on the strictest system
BACKLOG = 1024


@contextmanager
def unix_listener(path: Path, group: str | None = None) -> Iterator[socket.socket]:
    """Private to its owner, and to `group` if one is given, from the moment that it accepts connections."""
    if len(os.fsencode(path)) > LONGEST_SOCKET_PATH:
        raise InvalidError(
            f"the socket's path is over {LONGEST_SOCKET_PATH} bytes long; give a shorter --socket: {path}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_if_dead(path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        try:
            if group:
                shutil.chown(path, group=group)
            path.chmod(0o660 if group else 0o600)
            listener.listen(BACKLOG)
            yield listener
        except LookupError as error:
            raise InvalidError(f"socket_group: {error}") from error
        finally:
            path.unlink(missing_ok=True)


def _remove_if_dead(path: Path) -> None:
    if not path.exists():
        return
    if not stat.S_ISSOCK(path.stat().st_mode):
        raise InvalidError(f"{path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise LockedError(f"another daemon is already listening on {path}")


def tcp_listener(address: str) -> socket.socket:
    """`address` is HOST:PORT, or a port alone for loopback."""
    try:
        parts = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        host, port = parts.hostname or "127.0.0.1", parts.port
        if port is None:
            raise ValueError("no port")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except ValueError as error:
        raise InvalidError(f"--listen takes HOST:PORT, not {address!r}") from error
    except OSError as error:
        raise InvalidError(f"cannot listen on {address}: {error.strerror}") from error
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        log.warning("the proxy on %s can be reached from other machines", address)
    return listener
