"""The service manager's protocols: sd_listen_fds(3), sd_notify(3) and sd_watchdog_enabled(3)."""

import os
import socket
from contextlib import suppress

FIRST_DESCRIPTOR = 3


def inherited_sockets() -> list[socket.socket]:
    """The listening sockets passed by socket activation. They are handed out once: later calls get none."""
    owner, count = _number("LISTEN_PID"), _number("LISTEN_FDS")
    for name in ("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"):
        os.environ.pop(name, None)
    if owner != os.getpid():
        return []
    sockets = [socket.socket(fileno=FIRST_DESCRIPTOR + offset) for offset in range(count)]
    for inherited in sockets:
        inherited.set_inheritable(False)
    return sockets


def notify(state: str) -> None:
    """Tells the service manager, if there is one, something like `READY=1`. Never raises and never blocks."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")):
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        sender.sendto(state.encode(errors="replace"), address)


def watchdog_interval() -> float | None:
    """Seconds between `WATCHDOG=1` pings, or None if none are expected. A third of the limit forgives a lost ping."""
    if "WATCHDOG_PID" in os.environ and _number("WATCHDOG_PID") != os.getpid():
        return None
    return _number("WATCHDOG_USEC") / 3e6 or None


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0
