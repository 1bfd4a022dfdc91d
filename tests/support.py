"""Runs the real daemon and the real commands."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

from semcached.client import Client
from semcached.errors import UnavailableError

SEMCACHED = [sys.executable, "-m", "semcached"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def http(path, route, body=None):
    """The status and body of a raw request, as a client in another language would make it."""
    with closing(HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(path))
        connection.request("GET" if body is None else "POST", route, body)
        reply = connection.getresponse()
        return reply.status, reply.read()


class Daemon:
    def __init__(self, folder):
        self.folder = folder
        self.data_dir, self.socket = folder / "data", folder / "s.sock"
        self.config, self.log = folder / "config.toml", folder / "daemon.log"
        self.config.touch()
        self.client = Client(self.socket, timeout=120)
        self.process = None
        self.env = os.environ | {
            "SEMCACHED_DATA_DIR": str(self.data_dir),
            "SEMCACHED_SOCKET": str(self.socket),
            "SEMCACHED_CONFIG": str(self.config),
        }

    def start(self, config=None, *arguments, settle=True, command=SEMCACHED):
        """`config` is TOML. With `semantic = false` in it, or `settle=False`, no model is waited for."""
        if config is not None:
            self.config.write_text(config)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*command, "serve", *arguments], env=self.env, stdout=log, stderr=log)
        wait_for(self._answers)
        if settle:
            self.client.settle()
        return self

    def stop(self, how=signal.SIGTERM):
        self.client.close()
        self.process.send_signal(how)
        return self.process.wait(60)

    def cli(self, *arguments, check=True, **options):
        command = [*SEMCACHED, *map(str, arguments)]
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def assert_consistent(self):
        """The check that operators run."""
        assert "are consistent" in self.cli("check").stdout

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.health()
        except UnavailableError:
            return None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.stop(signal.SIGKILL)
