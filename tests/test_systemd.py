"""The units pass systemd's own checks, and the daemon speaks its protocols over real descriptors."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from semcached import systemd
from semcached.config import SYSTEM_SOCKET, Config, load_config
from tests.programs import program
from tests.proxy.support import Proxy
from tests.proxy.upstream import Upstream
from tests.support import SEMCACHED, wait_for

UNITS = Path(__file__).parents[1] / "systemd"
INSTALLED = "/opt/semcached/bin/semcached"
# What the service manager does between fork and exec.
ACTIVATE = """
import fcntl, os, sys
passed = [fcntl.fcntl(int(number), fcntl.F_DUPFD_CLOEXEC, 100) for number in sys.argv[1].split(",")]
for target, number in enumerate(passed, 3):
    os.dup2(number, target)
os.environ.update(LISTEN_FDS=str(len(passed)), LISTEN_PID=str(os.getpid()), WATCHDOG_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


def setting(unit, name):
    return re.findall(rf"^{name}=(.*)$", (UNITS / unit).read_text(), re.MULTILINE)


class Manager:
    """Holds the sockets and runs the units' own command lines, with their paths moved into a test's folder."""

    def __init__(self, daemon, stack):
        self.daemon, self.stack = daemon, stack
        self.listeners = [stack.enter_context(socket.create_server(str(daemon.socket), family=socket.AF_UNIX))]
        self.inbox = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.inbox.bind(str(daemon.folder / "notify"))
        self.inbox.settimeout(120)
        daemon.config.write_text("semantic = false\n")

    def command(self, unit):
        line = setting(unit, "ExecStart")[0].replace(INSTALLED, shlex.join(SEMCACHED))
        line = line.replace("/etc/semcached", str(self.daemon.folder))
        return shlex.split(line.replace(str(SYSTEM_SOCKET), str(self.daemon.socket)))

    def start(self):
        pairs = (re.sub("%[SC]", str(self.daemon.folder), pair) for pair in setting("semcached.service", "Environment"))
        env = os.environ | dict(pair.split("=") for pair in pairs)
        env |= {"NOTIFY_SOCKET": self.inbox.getsockname(), "WATCHDOG_USEC": "300000"}
        numbers = [listener.fileno() for listener in self.listeners]
        command = [sys.executable, "-c", ACTIVATE, ",".join(map(str, numbers)), *self.command("semcached.service")]
        self.daemon.process = subprocess.Popen(command, env=env, pass_fds=numbers)

    def hear(self, wanted):
        """The notifications up to and including the one wanted."""
        heard = []
        while wanted not in heard:
            heard.append(self.inbox.recv(4096).decode())
        return heard


@pytest.fixture
def manager(daemon):
    with ExitStack() as stack:
        yield Manager(daemon, stack)


def analyze(*arguments):
    command = [program("systemd-analyze"), *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


@pytest.mark.parametrize("misspelt", [False, True])
def test_the_units_verify_strictly(folder, misspelt):
    for unit in UNITS.glob("semcached*"):
        if unit.suffix in (".service", ".socket", ".timer"):
            text = unit.read_text().replace(INSTALLED, sys.executable)
            (folder / unit.name).write_text(text.replace("ProtectHome", "ProtectHom") if misspelt else text)
    result = analyze("verify", "--recursive-errors=no", *folder.iterdir())
    assert (result.returncode != 0, str(folder) in result.stdout) == (misspelt, misspelt), result.stdout


@pytest.mark.parametrize("unit", ["semcached.service", "semcached-warm.service"])
def test_exposure_is_at_most_2(unit):
    result = analyze("security", "--offline=true", "--threshold=20", UNITS / unit)
    assert result.returncode == 0, result.stdout


def test_the_socket_is_where_clients_look_and_open_to_the_group_that_sysusers_makes(folder):
    assert setting("semcached.socket", "ListenStream") == [str(SYSTEM_SOCKET)]
    assert setting("semcached.socket", "SocketMode") == ["0660"]
    (folder / "etc").mkdir()
    command = [program("systemd-sysusers"), "--dry-run", f"--root={folder}", UNITS / "semcached.sysusers"]
    plan = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(f"Creating group '?{setting('semcached.socket', 'SocketGroup')[0]}", plan)
    assert re.search(f"Creating user '?{setting('semcached.service', 'User')[0]}", plan)


def test_the_example_configuration_shows_real_settings_and_their_defaults(folder):
    uncommented = re.sub(r"^# (?=\[|\w+ =)", "", (UNITS / "config.toml").read_text(), flags=re.MULTILINE)
    (folder / "config.toml").write_text(uncommented)
    config = load_config(folder / "config.toml")
    assert (config.settings(), config.size_limit, config.model) == (
        Config().settings(),
        Config().size_limit,
        Config().model,
    )
    assert config.proxy.upstream


def test_ready_status_watchdog_and_stopping(manager, daemon):
    manager.start()
    assert manager.hear("READY=1") == ["READY=1"]
    assert daemon.client.stats().data_dir == str(daemon.folder / "semcached/data")
    heard = [state for _ in range(3) for state in manager.hear("WATCHDOG=1")]
    assert any(state.startswith("STATUS=serving") for state in heard)
    daemon.process.send_signal(signal.SIGTERM)
    manager.hear("STOPPING=1")
    assert daemon.process.wait(60) == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_request_made_while_the_daemon_is_down_waits_for_the_next_one(manager, daemon, how):
    manager.start()
    assert daemon.client.store("Do you ship abroad?", "Yes, everywhere.").stored
    daemon.stop(how)
    daemon.client.connect()  # the socket is the manager's, so it must still be there
    manager.start()
    assert daemon.client.lookup("Do you ship abroad?").status == "exact"


def test_the_proxy_takes_an_inherited_port_and_sigterm_lets_its_request_finish(manager, daemon):
    port = manager.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    manager.listeners.insert(0, port)
    upstream = manager.stack.enter_context(Upstream())
    upstream.plan("Why?", text="Because it is so.", gate=(gate := threading.Event()))
    daemon.config.write_text(f'semantic = false\n[proxy]\nupstream = "{upstream.url}"\nlisten = "127.0.0.1:0"')
    manager.start()
    proxy = Proxy(daemon, port.getsockname()[1])
    with proxy.asking("Why?", stream=True) as pending:
        pending.first_line()
        daemon.process.send_signal(signal.SIGTERM)
        manager.hear("STOPPING=1")
        gate.set()
        assert pending.finish().text == "Because it is so."
    assert daemon.process.wait(60) == 0
    manager.start()
    assert proxy.ask("Why?").outcome == "exact"


def test_systemds_own_activator_starts_the_daemon_at_the_first_connection(daemon):
    daemon.config.write_text("semantic = false")
    passed = [f"--setenv={name}={daemon.env[name]}" for name in ("SEMCACHED_DATA_DIR", "SEMCACHED_CONFIG")]
    command = [program("systemd-socket-activate"), f"--listen={daemon.socket}", *passed, *SEMCACHED, "serve"]
    daemon.process = subprocess.Popen(command)
    wait_for(daemon._answers)
    assert not (daemon.data_dir / "semcached.sock").exists()


def test_the_warm_unit_reaches_the_service(manager, daemon):
    manager.start()
    (daemon.folder / "faqs.txt").write_text("Q: Do you ship abroad?\nA: Yes, everywhere.\n")
    env = {"HOME": str(daemon.folder / "nowhere")}
    subprocess.run(manager.command("semcached-warm.service"), env=env, check=True)
    assert daemon.client.lookup("Do you ship abroad?").reviewed
    assert not (daemon.folder / "nowhere").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="abstract addresses are Linux's")
def test_notify_reaches_an_abstract_address_and_does_not_block_when_nobody_reads(monkeypatch):
    name = f"semcached-{os.urandom(8).hex()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(f"\0{name}")
        for _ in range(2000):
            systemd.notify("STATUS=pronto, já")
        assert inbox.recv(100).decode() == "STATUS=pronto, já"


@pytest.mark.parametrize("address", ["", "relative", "{}/absent", "{}/" + "long" * 50])
def test_notify_never_raises(monkeypatch, folder, address):
    monkeypatch.setenv("NOTIFY_SOCKET", address.format(folder))
    systemd.notify("READY=1")


@pytest.mark.parametrize(
    ("limit", "owner", "interval"),
    [
        ("30000000", None, 10),
        ("30000000", os.getpid(), 10),
        ("30000000", -1, None),
        ("0", None, None),
        ("soon", None, None),
    ],
    ids=["any process", "this process", "another process", "off", "nonsense"],
)
def test_watchdog_interval(monkeypatch, limit, owner, interval):
    monkeypatch.setenv("WATCHDOG_USEC", limit)
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    if owner:
        monkeypatch.setenv("WATCHDOG_PID", str(owner))
    assert systemd.watchdog_interval() == interval


def test_descriptors_meant_for_another_process_are_left_alone(monkeypatch):
    monkeypatch.setenv("LISTEN_PID", str(os.getppid()))
    monkeypatch.setenv("LISTEN_FDS", "1")
    assert systemd.inherited_sockets() == []
