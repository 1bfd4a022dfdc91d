"""examples/nginx.conf, with only its ports changed, in a real nginx before two real sidecars."""

import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.programs import program
from tests.proxy.support import Proxy, start_sidecar
from tests.proxy.upstream import Upstream, free_port
from tests.support import Daemon, wait_for

RECIPE = Path(__file__).parents[1] / "examples" / "nginx.conf"
SIDECAR = 'semantic = false\n[proxy]\nallowed_hosts = ["llm.example"]'
AROUND = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include recipe.conf;
}
"""
QUESTION = "Do you ship abroad?"
PROFILES = [f"shop-{number}" for number in range(40)]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def fleet(folder):
    nginx, port = program("nginx"), free_port()
    with ExitStack() as stack:
        upstream, sidecars = stack.enter_context(Upstream()), []
        recipe = RECIPE.read_text().replace(":11440;", f":{port};")
        for usual in ("11441", "11442"):
            (folder / usual).mkdir()
            sidecars.append(start_sidecar(stack.enter_context(Daemon(folder / usual)), upstream.url, SIDECAR))
            recipe = recipe.replace(f":{usual};", f":{sidecars[-1].port};")
        (folder / "recipe.conf").write_text(recipe)
        (folder / "nginx.conf").write_text(AROUND)
        process = stack.enter_context(subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]))
        stack.callback(process.terminate)
        wait_for(lambda: process.poll() is not None or listening(port))
        yield SimpleNamespace(
            upstream=upstream,
            daemons=[sidecar.daemon for sidecar in sidecars],
            front=lambda **controls: Proxy(None, port, **controls),
        )


def outcomes(fleet):
    return {profile: fleet.front(profile=profile).ask(QUESTION).outcome == "exact" for profile in PROFILES}


def test_each_profile_keeps_to_one_sidecar_and_only_a_lost_sidecars_profiles_move(fleet):
    assert not any(outcomes(fleet).values())
    assert all(outcomes(fleet).values())
    assert fleet.upstream.count(QUESTION) == len(PROFILES)
    kept, lost = ({entry.profile for entry in daemon.client.entries()} for daemon in fleet.daemons)
    assert kept and lost and kept.isdisjoint(lost)

    fleet.daemons[1].stop()
    assert {profile for profile, hit in outcomes(fleet).items() if hit} == kept
    assert all(outcomes(fleet).values())


def test_a_request_without_the_header_goes_where_the_default_profile_is(fleet):
    fleet.front(profile="default").ask(QUESTION)
    assert [fleet.front().ask(QUESTION).outcome for _ in range(4)] == ["exact"] * 4


@pytest.mark.parametrize("kind", ["openai", "chat"])
def test_a_stream_is_not_buffered(fleet, kind):
    fleet.upstream.plan(QUESTION, text="Yes, to most countries.", gate=(gate := threading.Event()))
    with fleet.front().asking(QUESTION, kind, stream=True) as pending:
        assert pending.first_line()  # while the model is held at its first word
        gate.set()
        assert pending.finish().text == "Yes, to most countries."


def test_the_sidecars_still_check_the_host(fleet):
    hosts = ("llm.example:11440", "localhost", "elsewhere.example")
    assert [fleet.front().ask(QUESTION, headers={"Host": host}).status for host in hosts] == [200, 200, 403]
