"""What shares an answer, and what never is cached."""

import json

import pytest

from tests.proxy.support import body_of
from tests.proxy.upstream import FORMATS
from tests.support import wait_for

QUESTION = "How do I reset my password?"
REWORDED = "Hi, how do I reset my password?"
TOOL = {"name": "f", "input_schema": {"properties": {"a": {}, "b": {}}}}
SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "answer": {"type": "string"}}}
USER, ASSISTANT = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": "Hello."}

DIFFERENCES = [
    *({"model": "other"}, {"system": "Be brief."}, {"tools": [TOOL]}, {"response_format": {"type": "json_object"}}),
    *({"reasoning_effort": "high"}, {"top_k": 3}, {"seed": 1}, {"max_tokens": 50}, {"temperature": 1.0}),
    *({"grammar": "root ::= x"}, {"cache_salt": "t"}, {"options": {"num_ctx": 9}}, {"think": True}),
    *({"a_field_from_the_future": 1}, {"user": "ann"}, {"metadata": {"user_id": "ann"}}, {"key": "k"}),
    *({"headers": {name: "x"}} for name in ("X-Api-Key", "Cookie", "X-Auth-Token", "X-Tenant-Id", "X-Badge")),
    *({"headers": {name: "x"}} for name in ("X-OpenWebUI-User-Id", "Anthropic-Beta", "OpenAI-Organization")),
    {"headers": {"Semcached-KB-Version": "2"}},
]


def test_every_difference_misses_on_both_paths(proxy, upstream, kind):
    first = proxy.ask(QUESTION, kind)
    proxy.daemon.client.settle()
    assert proxy.ask(REWORDED, kind).text == first.text
    for difference in DIFFERENCES:
        for question in (REWORDED, QUESTION):
            reply = proxy.ask(question, kind, **difference)
            assert (reply.status, reply.text != first.text) == (200, True), difference
        assert "hit" in proxy.ask(QUESTION, kind, **difference).cache, difference


def test_routes_and_queries_share_nothing(proxy):
    assert [proxy.ask(QUESTION, kind, max_tokens=100).outcome for kind in FORMATS] == ["miss"] * 4
    for key in "ab":
        assert proxy.send("POST", f"/v1/chat/completions?key={key}", body_of("openai", QUESTION)).outcome == "miss"


def test_what_cannot_change_the_answer_is_ignored(proxy, kind):
    proxy.ask(QUESTION, kind, options={"seed": 1, "top_k": 2}, temperature=0)
    noise = {"User-Agent": "x", "X-Request-Id": "1", "Idempotency-Key": "2", "X-Stainless-Retry-Count": "1"}
    body = body_of(kind, QUESTION, temperature=0, options={"top_k": 2, "seed": 1}, keep_alive="1h", trace="7")
    data = json.dumps(dict(reversed(body.items())), indent=3).encode()
    assert proxy.send("POST", FORMATS[kind], data, noise).outcome == "exact"


def test_one_text_part_is_the_same_as_a_string(proxy):
    proxy.ask(QUESTION, "anthropic", system="Be brief.")
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    assert proxy.ask([{"type": "text", "text": QUESTION}], "anthropic", system=system).outcome == "exact"


def test_the_order_of_a_schemas_keys_counts(proxy):
    proxy.ask(QUESTION, "chat", format=SCHEMA)
    reordered = SCHEMA | {"properties": dict(reversed(SCHEMA["properties"].items()))}
    assert proxy.ask(QUESTION, "chat", format=reordered).outcome == "miss"
    assert proxy.ask(QUESTION, "chat", format=SCHEMA).outcome == "exact"


@pytest.mark.parametrize("field", [{"raw": True}, {"suffix": "return x"}, {"template": "{{ .Prompt }}"}])
def test_text_to_be_continued_must_match_to_the_character(proxy, field):
    outcomes = [proxy.ask(text, "generate", **field).outcome for text in ("It began", "it began.", "It began")]
    assert outcomes == ["miss", "miss", "exact"]


def test_prompts_with_a_long_common_opening_do_not_match(proxy):
    opening = "The committee met to discuss the harbour and its many ships. " * 80
    proxy.ask(opening + "Who spoke first?")
    proxy.daemon.client.settle()
    assert proxy.ask(opening + "Who spoke last?").outcome == "miss"


def image(url):
    return [{"type": "text", "text": QUESTION}, {"type": "image_url", "image_url": {"url": url}}]


@pytest.mark.parametrize(
    ("kind", "fields", "code"),
    [
        *((kind, {"messages": [USER, ASSISTANT, USER]}, "earlier_turns") for kind in ("openai", "anthropic", "chat")),
        ("anthropic", {"messages": [USER, ASSISTANT]}, "earlier_turns"),
        ("generate", {"context": [1, 2]}, "earlier_turns"),
        ("openai", {"messages": [USER, {"role": "tool", "content": "22 degrees"}]}, "used_tools"),
        ("openai", {"web_search_options": {}}, "used_tools"),
        ("anthropic", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "used_tools"),
        ("openai", {"messages": [{"role": "user", "content": image("data:,a")}]}, "non_text"),
        ("openai", {"modalities": ["text", "audio"]}, "non_text"),
        ("chat", {"messages": [USER | {"images": ["YQ=="]}]}, "non_text"),
        ("generate", {"images": ["YQ=="]}, "non_text"),
        ("openai", {"n": 2}, "not_replayable"),
        ("chat", {"logprobs": True}, "not_replayable"),
        ("chat", {"messages": [], "keep_alive": 0}, "no_question"),
        ("generate", {"prompt": ""}, "no_question"),
        ("generate", {"prompt": "What is my account balance?"}, "personal"),
        ("generate", {"prompt": "Has order 48213977 been sent to ann@example.com?"}, "identifier"),
    ],
)
def test_never_cached(proxy, upstream, kind, fields, code):
    before = proxy.traffic().bypasses.get(code, 0)
    for _ in range(2):
        assert proxy.ask(QUESTION, kind, **fields).cache.items() >= {"fwd": "bypass", "detail": code}.items()
    assert [seen.body for seen in upstream.seen if seen.method == "POST"] == [body_of(kind, QUESTION, **fields)] * 2
    assert proxy.traffic().bypasses[code] == before + 2


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[1]",
        b"\xff{",
        b'{"messages": 3}',
        b'{"model": 1, "messages": [{"role": "user", "content": "Why?"}]}',
        b'{"messages": [{"role": "user", "content": "Why \\ud800?"}]}',
        b'{"seed": 1e999, "messages": [{"role": "user", "content": "Why?"}]}',
        pytest.param(b'{"a":' * 100_000, id="deep"),
    ],
)
def test_an_unreadable_body_goes_to_the_upstream_as_it_came(proxy, upstream, body):
    upstream.plan(None, status=400)
    assert proxy.send("POST", "/v1/chat/completions", body).cache["detail"] == "unreadable"
    assert upstream.seen[-1].raw == body


def test_an_operator_can_share_between_accepted_credentials_and_users(usual, upstream):
    proxy, upstream.keys = usual.fresh("open"), {"ann's", "bob's"}
    first = proxy.ask(QUESTION, key="ann's", user="ann")
    assert proxy.ask(QUESTION, key="bob's", user="bob").text == first.text
    assert proxy.ask(QUESTION, key="guess").status == 401
    assert upstream.count() == 1


def test_a_revoked_key_loses_its_own_answers_once_the_upstream_refuses_it(proxy, upstream):
    proxy.ask(QUESTION, key="revoked")
    upstream.keys = set()
    assert proxy.ask("What is a passkey?", key="revoked").status == 401
    assert proxy.ask(QUESTION, key="revoked").status == 401


def test_a_repointed_model_name_misses(proxy, upstream):
    upstream.digests["moving:latest"] = "old"
    wait_for(lambda: proxy.ask(QUESTION, model="moving") and any(seen.target == "/api/tags" for seen in upstream.seen))
    old = wait_for(lambda: (reply := proxy.ask(QUESTION, model="moving")).outcome == "exact" and reply)
    upstream.digests["moving:latest"] = "new"
    wait_for(lambda: proxy.ask(QUESTION, model="moving").text != old.text, 20)


def test_a_template_matches_on_its_question_within_the_same_retrieved_text(usual, upstream):
    proxy = usual.fresh("rag")
    first = proxy.ask(f"Context: Links last an hour.\nQuestion: {QUESTION}")
    proxy.daemon.client.settle()
    assert proxy.ask(f"Context: Links last an hour.\nQuestion: {REWORDED}").text == first.text
    assert proxy.ask(f"Context: Links last a day.\nQuestion: {QUESTION}").outcome == "miss"


def test_a_switched_off_cache_only_relays(usual, upstream):
    proxy = usual.fresh("off")
    assert [proxy.ask(QUESTION).cache["detail"] for _ in range(2)] == ["disabled"] * 2
