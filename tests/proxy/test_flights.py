"""Identical requests in flight, and the bound on generations."""

import json
from contextlib import ExitStack

import pytest

from tests.support import wait_for

QUESTION = "How do I reset my password?"


@pytest.fixture
def crowd():
    """Sends requests without reading their replies, each once the last has been looked up."""
    with ExitStack() as stack:

        def send(proxy, question=QUESTION, *arguments, **options):
            before = proxy.traffic().lookups
            pending = stack.enter_context(proxy.asking(question, *arguments, **options))
            wait_for(lambda: proxy.traffic().lookups > before)
            return pending

        yield send


def test_each_client_streams_from_one_generation(proxy, upstream, gate, crowd, kind):
    upstream.plan(QUESTION, gate=gate, headers={"Set-Cookie": "first=1"})
    clients = [crowd(proxy, QUESTION, kind, stream=True) for _ in range(4)]
    assert all(client.first_line() for client in clients)  # while the generation is still held
    gate.set()
    replies = [client.finish() for client in clients]
    assert upstream.count() == 1
    assert {reply.text for reply in replies} == {proxy.ask(QUESTION, kind).text}
    assert ["collapsed" in reply.cache for reply in replies] == [False, True, True, True]
    assert [reply.headers["Set-Cookie"] for reply in replies] == ["first=1", None, None, None]
    if kind in ("openai", "anthropic"):
        assert len({reply.events[0].get("message", reply.events[0])["id"] for reply in replies}) == 4


def test_clients_that_ask_in_another_form_get_a_replay(proxy, upstream, gate, crowd, kind, stream):
    upstream.plan(QUESTION, gate=gate)
    clients = [crowd(proxy, QUESTION, kind, stream=form) for form in (stream, not stream, stream)]
    gate.set()
    replies = [client.finish() for client in clients]
    assert (upstream.count(), len({reply.text for reply in replies})) == (1, 1)
    assert [len(reply.events) > 1 for reply in replies] == [stream, not stream, stream]


def test_what_cannot_be_replayed_is_generated_once_more_for_the_other_form(proxy, upstream, gate, crowd):
    upstream.plan(QUESTION, gate=gate, ending="length")
    clients = [crowd(proxy, stream=form) for form in (True, False, False)]
    gate.set()
    assert [client.finish().events[-1]["choices"][0]["finish_reason"] for client in clients] == ["length"] * 3
    assert upstream.count() == 2


@pytest.mark.parametrize(
    "other",
    [{"key": "k"}, {"user": "u"}, {"headers": {"Cache-Control": "no-cache"}}, {"headers": {"Semcached-Sources": "a"}}],
)
def test_requests_that_differ_share_nothing(proxy, upstream, gate, crowd, other):
    upstream.plan(QUESTION, gate=gate)
    clients = [crowd(proxy), crowd(proxy, **other)]
    gate.set()
    assert len({client.finish().text for client in clients}) == 2


def test_personal_questions_share_nothing(proxy, upstream, gate, crowd):
    upstream.plan(None, gate=gate)
    clients = [crowd(proxy, "What is my account balance?") for _ in range(2)]
    gate.set()
    assert len({client.finish().text for client in clients}) == 2


def test_an_answer_begun_before_a_flush_is_neither_shared_nor_stored(proxy, upstream, gate, crowd):
    upstream.plan(QUESTION, gate=gate)
    before = crowd(proxy)
    proxy.daemon.client.flush(profile=proxy.profile)
    after = crowd(proxy)
    gate.set()
    assert before.finish().text != after.finish().text == proxy.ask(QUESTION).text


def test_a_client_that_shared_an_answer_can_withdraw_it(proxy, upstream, gate, crowd):
    upstream.plan(QUESTION, gate=gate)
    clients = [crowd(proxy) for _ in range(2)]
    gate.set()
    assert (
        proxy.daemon.client.feedback(clients[1].finish().headers["Semcached-Request-Id"], False).action == "withdrawn"
    )


def test_the_first_client_may_leave(proxy, upstream, gate, crowd, stream):
    upstream.plan(QUESTION, gate=gate, text="Open the settings page.")
    first, second = crowd(proxy, stream=stream), crowd(proxy, stream=stream)
    first.leave()
    proxy.send("GET", "/health")
    gate.set()
    assert second.finish().text == "Open the settings page."
    assert (proxy.ask(QUESTION).outcome, upstream.count()) == ("exact", 1)


def test_the_last_client_to_leave_stops_the_generation(proxy, upstream, gate, crowd, stream):
    upstream.plan(QUESTION, gate=gate)
    clients = [crowd(proxy, stream=stream) for _ in range(2)]
    [seen] = wait_for(upstream.generations)
    for client in clients:
        client.leave()
    wait_for(lambda: seen.abandoned)
    gate.set()
    assert proxy.ask(QUESTION).cache.keys() >= {"fwd", "stored"}


@pytest.mark.parametrize("failure", [{"status": 500}, {"ending": "drop"}])
def test_a_failure_releases_everyone_and_is_not_remembered(proxy, upstream, gate, crowd, failure):
    upstream.plan(QUESTION, gate=gate, **failure)
    clients = [crowd(proxy, stream=True) for _ in range(3)]
    gate.set()
    assert all("error" in client.finish().events[-1] for client in clients)
    assert upstream.count() == 1
    upstream.plan(QUESTION)
    assert proxy.ask(QUESTION, stream=True).text


def test_a_stalled_reader_is_dropped_and_holds_up_nobody(proxy, upstream, gate, crowd):
    line = json.dumps({"message": {"content": "x" * 2**16}, "done": False}).encode() + b"\n"
    upstream.plan(QUESTION, gate=gate, chunks=[line] * 400 + [b'{"done": true, "done_reason": "stop"}\n'])
    stalled, reading = (crowd(proxy, QUESTION, "chat", stream=True) for _ in range(2))
    gate.set()
    assert len(reading.finish().text) == 400 * 2**16
    dropped = stalled.finish()
    assert dropped.broken
    assert "too far behind" in dropped.events[-1]["error"]


def test_a_lone_stalled_reader_meets_a_deadline(tight, upstream, crowd):
    upstream.plan(QUESTION, chunks=[b": " + b"x" * 2**16 + b"\n\n"] * 2000)
    crowd(tight, stream=True)
    wait_for(lambda: any(seen.abandoned for seen in upstream.generations()))


def test_misses_queue_for_the_model_while_hits_and_conversations_go_by(tight, upstream, gate, crowd):
    tight.ask(QUESTION)
    upstream.plan(None, gate=gate)
    upstream.plan("Go on.")
    clients = [crowd(tight, f"What is a {word}?") for word in ("cat", "dog", "cow", "hen", "pig")]
    refused = tight.ask("What is a fox?")
    assert (refused.status, refused.events[0]["error"]["code"]) == (503, "upstream_busy")
    assert tight.ask(QUESTION).outcome == "exact"
    wait_for(lambda: upstream.running == 2)
    assert upstream.most_running == 2
    assert tight.ask("", messages=[{"role": "user", "content": text} for text in ("Hi.", "Go on.")]).status == 200
    clients.pop().leave()
    tight.send("GET", "/health")
    gate.set()
    assert [client.finish().status for client in clients] == [200] * 4
    assert upstream.count("What is a pig?") == 0


def test_more_than_a_hundred_conversations_stream_at_once(proxy, upstream, gate):
    upstream.plan(None, gate=gate)
    messages = [{"role": "user", "content": "Hi."}] * 2
    with ExitStack() as stack:
        clients = [stack.enter_context(proxy.asking("", stream=True, messages=messages)) for _ in range(120)]
        assert all(client.first_line() for client in clients)
