"""Headers, and what is let through."""

import gzip
import json

import pytest

from tests.proxy.support import body_of
from tests.support import wait_for

QUESTION = "How do I reset my password?"


def control(directive):
    return {"headers": {"Cache-Control": directive}}


def test_replies_say_what_the_cache_did(proxy):
    miss, hit = (proxy.ask(QUESTION, headers={"Semcached-TTL": "50"}) for _ in range(2))
    assert miss.cache.items() >= {"fwd": "miss", "fwd-status": "200", "stored": True}.items()
    assert hit.cache.keys() == {"hit", "ttl", "detail"}
    assert int(hit.cache["ttl"]) + int(hit.headers["Age"]) in (49, 50)
    assert "Age" not in miss.headers


def test_the_request_id_takes_feedback(proxy):
    for _ in range(2):
        reply = proxy.ask(QUESTION)
        assert reply.outcome == "miss"
        assert proxy.daemon.client.feedback(reply.headers["Semcached-Request-Id"], False).action == "withdrawn"


def test_version_and_sources_reach_the_entry(proxy):
    headers = {"X-Semcached-KB-Version": "v7", "Semcached-Sources": "a.md, preços.md".encode()}
    proxy.ask(QUESTION, headers=headers)
    [entry] = proxy.daemon.client.entries(profile=proxy.profile)
    assert (entry.kb_version, entry.sources, entry.tokens) == ("v7", ["a.md", "preços.md"], 11)
    assert proxy.daemon.client.flush(profile=proxy.profile, source="preços.md") == 1
    assert proxy.ask(QUESTION, headers=headers).outcome == "miss"


def test_hits_do_not_renew_the_ttl(proxy):
    first = proxy.ask(QUESTION, headers={"Semcached-TTL": "0.3"})
    wait_for(lambda: proxy.ask(QUESTION).text != first.text, 20)


@pytest.mark.parametrize("directive", ["no-cache", "max-age=0", "No-Cache, private", "max-age=soon"])
def test_a_fresh_answer_replaces_the_stored_one(proxy, directive):
    old, new = proxy.ask(QUESTION), proxy.ask(QUESTION, **control(directive))
    assert old.text != new.text == proxy.ask(QUESTION, **control("max-age=3600")).text


def test_no_store_leaves_nothing_behind(proxy):
    assert "stored" not in proxy.ask(QUESTION, **control("no-store")).cache
    kept = proxy.ask(QUESTION)
    assert kept.outcome == "miss"
    assert proxy.ask(QUESTION, **control("no-cache, no-store")).text != kept.text
    assert proxy.ask(QUESTION, **control("no-store")).text == kept.text


def test_only_if_cached_never_calls_the_model(proxy, upstream):
    assert proxy.ask(QUESTION, **control("only-if-cached")).status == 504
    assert upstream.count() == 0


@pytest.mark.parametrize(
    "header",
    [
        *({"Semcached-TTL": value} for value in ("0", "-1", "nan", "inf", "soon")),
        *({"Semcached-KB-Version": value} for value in ("", "v" * 257, b"\xff")),
        {"X-Semcached-Profile": "a second one"},
        {"Semcached-Profil": "misspelt"},
    ],
)
def test_a_bad_control_header_is_refused_by_name(proxy, upstream, header):
    reply = proxy.ask(QUESTION, "chat", headers=header)
    assert (reply.status, upstream.count()) == (400, 0)
    assert "Semcached-" in reply.events[0]["error"]


def test_the_upstream_sees_the_clients_bytes_and_end_to_end_headers_only(proxy, upstream):
    upstream.plan(QUESTION, headers={"Set-Cookie": "session=ann", "X-Served-By": "gpu1"})
    body = json.dumps(body_of("openai", QUESTION), indent=1).encode()
    headers = {"Connection": "X-Hop", "X-Hop": "1", "X-Kept": "2", "Accept-Encoding": "br", "Content-Encoding": "gzip"}
    miss = proxy.send("POST", "/v1/chat/completions", gzip.compress(body), headers)
    assert (miss.headers["Set-Cookie"], miss.headers["X-Served-By"]) == ("session=ann", "gpu1")
    assert "Set-Cookie" not in proxy.ask(QUESTION).headers
    proxy.ask("What is a passkey?")
    first, second = upstream.generations()
    host = upstream.url.removeprefix("http://")
    assert first.raw == body
    assert dict(first.headers) == {
        "Host": host,
        "X-Kept": "2",
        "Accept-Encoding": "identity",
        "Content-Length": str(len(body)),
    }
    assert "Cookie" not in second.headers


def test_a_header_that_is_not_utf8_does_no_harm(proxy):
    outcomes = [proxy.ask(QUESTION, headers={"X-User": name}).outcome for name in (b"Jos\xe9", b"Jos\xe8", b"Jos\xe9")]
    assert outcomes == ["miss", "miss", "exact"]


def test_a_compressed_reply_is_relayed_and_stored(proxy, upstream):
    body = json.dumps({"message": {"content": "Open the settings."}, "done": True, "done_reason": "stop"}).encode()
    upstream.plan(QUESTION, chunks=[gzip.compress(body)], headers={"Content-Encoding": "gzip"})
    miss = proxy.ask(QUESTION, "chat")
    assert (miss.raw, miss.headers["Content-Encoding"]) == (body, None)
    assert proxy.ask(QUESTION, "chat").outcome == "exact"


@pytest.mark.parametrize(
    "route",
    [
        *("POST /v1/embeddings", "POST /v1/completions", "POST /v1/responses", "POST /v1/messages/count_tokens"),
        *("POST /api/embed", "POST /api/show", "POST /tokenize", "GET /api/version", "GET /health", "GET /"),
        *("GET /v1/models/org%2Fname?a=%20b+c", "OPTIONS /v1/chat/completions"),
    ],
)
def test_other_inference_routes_pass_through_uncached(proxy, upstream, route):
    method, target = route.split()
    body = b"x" * 2**21 if method == "POST" else None
    for _ in range(2):
        reply = proxy.send(method, target, body)
        assert reply.events == [{"method": method, "target": target, "length": len(body or b"")}]
    assert [seen.target for seen in upstream.seen].count(target) == 2


def test_listings_pass_through(proxy, upstream):
    assert proxy.send("GET", "/api/tags").events[0]["models"][0]["name"] == "m:latest"
    head = proxy.send("HEAD", "/")
    assert (head.status, head.raw, int(head.headers["Content-Length"]) > 0) == (200, b"", True)


@pytest.mark.parametrize(
    "route",
    [
        *("POST /api/pull", "POST /api/create", "DELETE /api/delete", "POST /api/copy", "POST /api/push"),
        *("POST /api/blobs/sha256:0", "GET /slots", "POST /props", "POST /lora-adapters", "POST /models/load"),
        *("POST /v1/load_lora_adapter", "DELETE /v1/models/m", "GET /v1/models/../../slots"),
        *("GET /v1/models/%2e%2e/%2E%2E/slots", "POST //api/pull", "POST /api/pull/", "POST /api/%70ull"),
        *("POST /v1/flush", "POST /v1/store", "POST /v1/lookup", "GET /v1/stats", "GET /metrics"),
    ],
)
def test_management_is_closed(proxy, upstream, route):
    reply = proxy.send(*route.split(), b'{"all": true}')
    assert (reply.status, "open_routes" in reply.raw.decode()) == (403, True)
    assert all(seen.target in ("/api/tags", "/v1/models") for seen in upstream.seen)


def test_an_opened_route_passes_and_has_the_models_looked_at_again(tight, upstream):
    old = tight.ask(QUESTION)
    upstream.digests["m:latest"] += "+"
    assert tight.send("POST", "/api/pull", {"model": "m"}).status == 200
    assert tight.ask(QUESTION).text != old.text
    assert tight.send("POST", "/api/create", {}).status == 403


def test_an_unfamiliar_host_is_refused(proxy, tight):
    hosts = {"localhost:1": 200, "[::1]:1": 200, "10.1.2.3": 200, "host.docker.internal": 200, "cache.example": 403}
    hosts |= {"localhost.evil.example": 403}
    assert {host: proxy.ask(QUESTION, headers={"Host": host}).status for host in hosts} == hosts
    assert tight.ask(QUESTION, headers={"Host": "cache.example:80"}).status == 200


def test_a_large_body_is_relayed_and_one_over_the_limit_is_refused_in_the_routes_format(proxy, tight):
    assert proxy.ask(QUESTION, "generate", images=["A" * 20 * 2**20]).status == 200
    reply = tight.ask("x" * 100_001, "anthropic")
    assert (reply.status, reply.events[0]["error"]["type"]) == (413, "request_too_large")
