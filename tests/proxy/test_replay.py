"""What is stored, and how it comes back."""

import anthropic
import ollama
import openai
import pytest

from tests.proxy.sdks import ask_with_sdk
from tests.proxy.upstream import CONTEXT, FORMATS, PROMPT_TOKENS

QUESTION = "How do I reset my password?"
ANSWER = "Choose “Forgot password”.\u2028Then follow the link 🔑\r\n\n  and you are done. "
MESSAGES = [{"role": "user", "content": QUESTION}]


def test_official_clients_get_a_miss_and_then_a_hit_in_either_form(proxy, upstream, kind, stream):
    upstream.plan(QUESTION, text="Choose “Forgot password”,\nthen follow the link.")
    text, headers = ask_with_sdk(kind, proxy, QUESTION, stream=stream)
    assert text == "Choose “Forgot password”,\nthen follow the link."
    assert "fwd=miss" in headers["Cache-Status"]
    for form in (stream, not stream):
        again, headers = ask_with_sdk(kind, proxy, QUESTION, stream=form)
        assert again == text
        assert "; hit;" in headers["Cache-Status"]
    assert upstream.count() == 1


def test_text_and_reasoning_come_back_unchanged(proxy, upstream, kind, stream):
    upstream.plan(QUESTION, text=ANSWER * 60, reasoning="The user forgot. " * 200)
    assert proxy.ask(QUESTION, kind, stream=stream).outcome == "miss"
    for form in (False, True):
        hit = proxy.ask(QUESTION, kind, stream=form)
        assert (hit.outcome, hit.text, hit.reasoning) == ("exact", ANSWER * 60, "The user forgot. " * 200)


def test_a_rewording_hits_and_a_look_alike_misses(proxy, kind):
    first = proxy.ask("Posso cancelar depois de 30 dias?", kind)
    proxy.daemon.client.settle()
    hit = proxy.ask("Oi, posso cancelar depois de 30 dias?", kind)
    assert (hit.outcome, hit.text) == ("semantic", first.text)
    assert proxy.ask("Não posso cancelar depois de 30 dias?", kind).outcome == "miss"
    assert proxy.ask("Posso cancelar depois de 60 dias?", kind).outcome == "miss"


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_each_hit_has_a_fresh_id(proxy, kind, stream):
    replies = [proxy.ask(QUESTION, kind, stream=stream) for _ in range(3)]
    assert len({reply.events[0].get("message", reply.events[0])["id"] for reply in replies}) == 3
    assert len({reply.headers["Semcached-Request-Id"] for reply in replies}) == 3


def test_a_hit_has_a_fresh_time(proxy):
    for kind, name in (("openai", "created"), ("chat", "created_at")):
        miss, hit = proxy.ask(QUESTION, kind), proxy.ask(QUESTION, kind)
        assert hit.events[0][name] > miss.events[0][name]


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
def test_the_reasoning_field_keeps_its_name(proxy, upstream, name, stream):
    upstream.plan(QUESTION, reasoning="Think.", reasoning_field=name)
    proxy.ask(QUESTION, stream=stream)
    message = proxy.ask(QUESTION).events[0]["choices"][0]["message"]
    assert message.keys() == {"role", "content", name}


def test_openai_usage_is_streamed_only_when_asked_for(proxy):
    usage, saved = proxy.ask(QUESTION).events[0]["usage"], proxy.traffic().tokens_saved
    assert not any("usage" in event for event in proxy.ask(QUESTION, stream=True).events)
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="k", default_headers=proxy.headers) as client:
        for _ in range(2):
            options = {"stream_options": {"include_usage": True}}
            with client.chat.completions.stream(model="m", messages=MESSAGES, **options) as events:
                assert events.get_final_completion().usage.to_dict() == usage
    last = proxy.ask(QUESTION, stream=True, stream_options={"include_usage": True})
    assert (last.outcome, last.events[-1]["choices"], last.events[-1]["usage"]) == ("exact", [], usage)
    assert last.raw.endswith(b"data: [DONE]\n\n")
    assert proxy.traffic().tokens_saved - saved == 3 * usage["completion_tokens"]


def test_anthropic_thinking_keeps_its_signature_and_usage(proxy, upstream):
    upstream.plan(QUESTION, reasoning="Think.")
    request = {"model": "m", "max_tokens": 99, "messages": MESSAGES}
    with anthropic.Anthropic(base_url=proxy.url, api_key="k", default_headers=proxy.headers) as client:
        messages = []
        for _ in range(2):
            with client.messages.stream(**request) as events:
                messages.append(events.get_final_message())
        messages.append(client.messages.create(**request))
    assert upstream.count() == 1
    for message in messages:
        assert (message.content[0].thinking, message.content[0].signature) == ("Think.", "signed")
        assert (message.usage.input_tokens, message.usage.output_tokens) == (
            PROMPT_TOKENS,
            len(message.content[1].text.split()),
        )
        assert message.stop_reason == "end_turn"


def test_ollama_streams_by_default_and_keeps_its_counts(proxy):
    miss, hit = (proxy.send("POST", "/api/chat", {"model": "m", "messages": MESSAGES}) for _ in range(2))
    assert hit.headers["Content-Type"].startswith("application/x-ndjson")
    assert [event["done"] for event in hit.events] == [False, True]
    assert hit.events[-1] | {"created_at": 0} == miss.events[-1] | {"created_at": 0}


def test_generate_returns_its_context_only_for_the_very_same_prompt(proxy):
    proxy.ask(QUESTION, "generate")
    proxy.daemon.client.settle()
    assert proxy.ask(QUESTION, "generate").events[-1]["context"] == CONTEXT
    for question, outcome in ((QUESTION.lower(), "exact"), (f"Hi, {QUESTION.lower()}", "semantic")):
        hit = proxy.ask(question, "generate")
        assert hit.outcome == outcome
        assert "context" not in hit.events[-1]


@pytest.mark.parametrize("ending", ["length", "tool", "error", "cut", "drop", "content_filter", "refusal", "abort"])
def test_only_a_good_ending_is_stored(proxy, upstream, kind, stream, ending):
    upstream.plan(QUESTION, ending=ending)
    proxy.ask(QUESTION, kind, stream=stream)
    assert proxy.ask(QUESTION, kind, stream=stream).outcome == "miss"
    assert upstream.count() == 2


@pytest.mark.parametrize("text", ["", " \n", "I'm sorry, but I can't help with that."])
def test_an_empty_or_refused_answer_is_not_stored(proxy, upstream, stream, text):
    upstream.plan(QUESTION, text=text)
    assert proxy.ask(QUESTION, stream=stream).text == text
    assert proxy.ask(QUESTION, stream=stream).outcome == "miss"


@pytest.mark.parametrize("status", [302, 400, 401, 429, 500, 503])
def test_an_upstream_error_is_relayed_once_and_not_stored(proxy, upstream, stream, status):
    upstream.plan(QUESTION, status=status, headers={"Location": "/elsewhere", "Retry-After": "7"})
    reply = proxy.ask(QUESTION, stream=stream, key=proxy.profile)
    assert (reply.status, reply.events, reply.headers["Retry-After"]) == (
        status,
        [{"error": {"message": "planned"}}],
        "7",
    )
    assert reply.cache["fwd-status"] == str(status)
    assert [seen.target for seen in upstream.seen if seen.method == "POST"] == [FORMATS["openai"]]
    upstream.plan(QUESTION)
    assert ["hit" in proxy.ask(QUESTION, key=proxy.profile).cache for _ in range(2)] == [False, True]


@pytest.mark.parametrize("ending", ["cut", "drop"])
def test_a_cut_stream_fails_in_every_official_client(proxy, upstream, kind, ending):
    upstream.plan(QUESTION, ending=ending)
    with pytest.raises((openai.APIError, anthropic.APIError, ollama.ResponseError), match="the model"):
        ask_with_sdk(kind, proxy, QUESTION, stream=True)
    reply = proxy.ask(QUESTION, kind, stream=True)
    assert reply.broken
    assert "error" in reply.events[-1]
    assert b"HTTP/1.1" not in reply.raw


def chunk(delta, finish="null"):
    return b'data: {"id":"x","choices":[{"index":0,"delta":%b,"finish_reason":%b}]}' % (delta, finish.encode())


HELLO, STOP = chunk(b'{"content":"Open the settings."}'), chunk(b"{}", '"stop"')


@pytest.mark.parametrize(
    ("events", "stored"),
    [
        pytest.param([b": ping", chunk(b'{"content":null}'), HELLO, STOP, b"data:[DONE]"], True, id="comments"),
        pytest.param(
            [HELLO, STOP, b'data: {"choices":[],"timings":{"predicted_n":3}}', b"data: [DONE]"], True, id="timings"
        ),
        pytest.param([chunk(b'{"content":"%b"}' % (b"word " * 120_000)), STOP, b"data: [DONE]"], True, id="long line"),
        pytest.param([HELLO, b'error: {"message":"full"}', STOP, b"data: [DONE]"], False, id="error line"),
        pytest.param([HELLO, STOP, b'data: {"error":{"message":"x"}}', b"data: [DONE]"], False, id="error object"),
        pytest.param([HELLO, b"data: [DONE]"], False, id="no finish reason"),
        pytest.param([HELLO, STOP], False, id="no terminator"),
        pytest.param([HELLO, b"data: {oops", STOP, b"data: [DONE]"], False, id="damaged event"),
    ],
)
@pytest.mark.parametrize("separator", [b"\n\n", b"\r\n\r\n"])
def test_quirks_of_real_servers_are_relayed_verbatim(proxy, upstream, events, stored, separator):
    body = separator.join(events)  # and no closing blank line
    upstream.plan(QUESTION, chunks=[body[:30], body[30:]])
    reply = proxy.ask(QUESTION, stream=True)
    assert (reply.raw, reply.broken) == (body, False)
    assert (proxy.ask(QUESTION, stream=True).outcome == "exact") == stored


def test_a_stream_cut_within_an_event_still_ends_in_a_readable_error(proxy, upstream):
    upstream.plan(QUESTION, chunks=[HELLO + b"\n\n", HELLO[:40]])
    reply = proxy.ask(QUESTION, stream=True)
    assert (reply.text, reply.broken, reply.events[-1]["error"]["code"]) == (
        "Open the settings.",
        True,
        "upstream_failed",
    )
