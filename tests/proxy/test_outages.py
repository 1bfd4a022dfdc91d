"""When the model or the cache fails, and shadow mode."""

import anthropic
import ollama
import openai
import pytest

from semcached.config import ProxySettings
from semcached.errors import InvalidError
from semcached.proxy.upstream import base_url
from tests.proxy.sdks import ask_with_sdk
from tests.proxy.support import start_sidecar
from tests.support import SEMCACHED, wait_for

QUESTION = "How do I reset my password?"
REWORDED = "Hi, how do I reset my password?"

BROKEN_ENGINE = """
import asyncio
from semcached.cli import main
from semcached.engine import Engine

lookup, store = Engine.lookup, Engine.store

async def failing_lookup(self, request, **options):
    if request.question == "Lookup fails?":
        raise RuntimeError("planned")
    return await lookup(self, request, **options)

async def failing_store(self, request):
    if request.question == "Store hangs?":
        await asyncio.Event().wait()
    raise OSError("planned")

Engine.lookup, Engine.store = failing_lookup, failing_store
main()
"""


def test_with_the_model_down_hits_are_served_and_misses_fail_clearly(proxy, upstream, kind, stream):
    text, _ = ask_with_sdk(kind, proxy, QUESTION, stream=stream)
    upstream.stop()
    assert ask_with_sdk(kind, proxy, QUESTION, stream=stream)[0] == text
    errors = (openai.InternalServerError, anthropic.InternalServerError, ollama.ResponseError)
    with pytest.raises(errors, match="cannot be reached") as raised:
        ask_with_sdk(kind, proxy, "What is a passkey?", stream=stream)
    assert raised.value.status_code == 502
    assert proxy.send("GET", "/v1/models").events[0]["error"]["code"] == "upstream_down"


def test_an_audit_goes_to_the_model_unless_that_is_down(usual, upstream, stream):
    proxy = usual.fresh("audited")
    first = proxy.ask(QUESTION)
    proxy.daemon.client.settle()
    upstream.plan(REWORDED, status=503)
    assert proxy.ask(REWORDED, stream=stream).text == first.text
    upstream.stop()
    held_back = proxy.ask(REWORDED, stream=stream)
    assert (held_back.outcome, held_back.text) == ("semantic", first.text)
    upstream.reset()
    assert proxy.ask(REWORDED, stream=stream).cache["detail"] == "audit"


def test_a_hung_upstream_meets_the_deadline(daemon, upstream, gate):
    proxy = start_sidecar(daemon, upstream.url, "semantic = false\nproxy.timeout = 0.5")
    upstream.plan(QUESTION, silent=True)
    silent = proxy.ask(QUESTION, "anthropic")
    assert (silent.status, silent.events[0]["error"]["type"]) == (504, "timeout_error")
    upstream.plan(QUESTION, gate=gate)
    stalled = proxy.ask(QUESTION, stream=True)
    assert (stalled.text, stalled.broken, stalled.events[-1]["error"]["code"]) == ("Open", True, "upstream_timeout")
    wait_for(lambda: all(seen.abandoned for seen in upstream.generations()))


def test_any_failure_of_the_cache_leaves_the_request_to_the_model(daemon, upstream):
    proxy = start_sidecar(daemon, upstream.url, "semantic = false", command=[SEMCACHED[0], "-c", BROKEN_ENGINE])
    upstream.plan(None, text="Open the settings.")
    for question in ("Lookup fails?", "Store fails?", "Store hangs?", "Why? " * 2**18):
        reply = proxy.ask(question, stream=True)
        assert (reply.text, reply.broken) == ("Open the settings.", False)
    assert proxy.traffic().bypasses == {"cache_failed": 2}
    assert proxy.send("POST", "/api/chat", b"not gzip", {"Content-Encoding": "gzip"}).status == 400
    assert daemon.stop() == 0


def test_shadow_mode_serves_nothing_and_reports_what_would_have_hit(daemon, upstream, gate):
    proxy = start_sidecar(daemon, upstream.url, "", "--shadow", settle=True)
    upstream.plan(None, text="Choose Forgot password on the sign-in page.")
    assert [proxy.ask(QUESTION).outcome for _ in range(2)] == ["miss"] * 2
    daemon.client.settle()
    upstream.plan(REWORDED, text="No, bananas do not grow in Norway.")
    assert proxy.ask(REWORDED).text == "No, bananas do not grow in Norway."
    wait_for(lambda: proxy.traffic().shadow_agreement.total == 2)
    traffic = proxy.traffic()
    assert (traffic.shadow_hits, traffic.shadow_agreement.count, traffic.exact_hits) == (2, 1, 0)

    upstream.plan(QUESTION, gate=gate)
    with proxy.asking(QUESTION), proxy.asking(QUESTION):
        wait_for(lambda: upstream.running == 2)
    upstream.stop()
    assert proxy.ask(QUESTION).status == 502


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:11434",
        "ftp://localhost",
        "http://localhost:port",
        "http://ann:secret@localhost",
        "http://localhost:11435",
    ],
)
def test_a_bad_upstream_is_refused(url):
    with pytest.raises(InvalidError, match="upstream") as raised:
        base_url(ProxySettings(upstream=url))
    assert "secret" not in str(raised.value)


def test_an_upstream_may_be_given_as_openais_clients_want_it():
    assert base_url(ProxySettings(upstream="https://models.example/llm/v1/")) == "https://models.example/llm"
