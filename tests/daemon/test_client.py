import asyncio
import signal
import subprocess
import sys

import pytest

from semcached import AsyncClient, Client, Generated


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Gives `get_or_generate` of either client as a plain function."""
    with asyncio.Runner() as runner:

        def connect(path, **options):
            if request.param == "sync":
                return Client(path, **options).get_or_generate
            client = AsyncClient(path, **options)
            return lambda question, generate, **fields: runner.run(
                client.get_or_generate(question, lambda asked: asyncio.to_thread(generate, asked), **fields)
            )

        yield connect


def test_it_generates_once_and_then_hits(connect, shared, profile):
    ask, asked = connect(shared.socket, timeout=60), []

    def generate(question):
        asked.append(question)
        return Generated("Three days.", sources=(profile,), tokens=5)

    answers = [ask("How long is delivery?", generate, profile=profile, ttl=50, max_age=900) for _ in range(2)]
    assert (answers, [answer.cached for answer in answers]) == (["Three days."] * 2, [False, True])
    assert asked == ["How long is delivery?"]
    assert answers[1].lookup.expires_in <= 50
    assert shared.client.flush(source=profile) == 1


def test_an_uncertain_answer_is_returned_but_not_kept(connect, shared, profile):
    assert connect(shared.socket)("Is it free?", lambda _: Generated("Yes.", uncertain=True), profile=profile) == "Yes."
    assert not shared.client.lookup("Is it free?", profile=profile).hit


def test_no_failure_of_the_cache_reaches_the_application(connect, daemon):
    ask = connect(daemon.socket, timeout=1)
    assert ask("Is it free?", lambda _: "Absent.") == "Absent."
    daemon.start("semantic = false").client.store("Is it free?", "Stored.")
    assert ask("", lambda _: "Refused.") == "Refused."
    assert ask("\ud800", lambda _: "Unsendable.") == "Unsendable."
    daemon.process.send_signal(signal.SIGSTOP)
    assert ask("Is it free?", lambda _: "Hung.") == "Hung."
    daemon.process.send_signal(signal.SIGCONT)
    assert ask("Is it quick?", lambda _: "Its own answer.") == "Its own answer."
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert ask("Is it free?", lambda _: "Not reconnected.") == "Stored."


def test_the_applications_own_failure_is_raised(connect, shared, profile):
    with pytest.raises(ZeroDivisionError):
        connect(shared.socket)("Is it free?", lambda _: 1 / 0, profile=profile)


def test_the_client_and_quick_commands_import_nothing_heavy():
    code = "import sys, semcached.cli.ask, semcached.cli.stats; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "aiohttp", "asyncio", "semcached.engine"}.isdisjoint(modules)
