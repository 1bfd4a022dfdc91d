"""Warmed entries reach the application, and nobody whom the upstream would turn away."""

import pytest

from semcached.records import chat_binding
from tests.proxy.sdks import ask_with_sdk
from tests.proxy.support import start_sidecar

QUESTION = "How do I reset my password?"
ANSWER = "Choose Forgot password on the sign-in page."


def warm(proxy, context=None, **fields):
    fields = fields or {"reviewed": True}
    assert proxy.daemon.client.store(QUESTION, ANSWER, profile=proxy.profile, context=context, **fields).stored


def test_a_new_credential_gets_a_warmed_answer_at_once_without_a_generation(proxy, upstream, kind, stream):
    warm(proxy)
    assert ask_with_sdk(kind, proxy, QUESTION, stream=stream, key=proxy.profile)[0] == ANSWER
    assert upstream.count() == 0


def test_the_warm_command_binds_to_a_model_and_system_prompt(proxy, upstream, folder):
    (folder / "faq.txt").write_text(f"Q: {QUESTION}\nA: {ANSWER}\n")
    (folder / "system.txt").write_text("Be brief.\n")
    binding = ("--profile", proxy.profile, "--model", "m", "--system-file", folder / "system.txt")
    proxy.daemon.cli("warm", folder / "faq.txt", *binding)
    for kind in ("openai", "anthropic", "chat", "generate"):
        sampling = {"temperature": 0.3, "user": "ann", "options": {"seed": 4}, "stop": ["END"], "tools": []}
        assert proxy.ask(f"Hi, {QUESTION.lower()}", kind, system="Be brief.", **sampling).text == ANSWER
        for other in ({}, {"system": "Be rude."}, {"system": "Be brief.", "model": "other"}):
            assert proxy.ask(QUESTION, kind, **other).text != ANSWER


def test_unbound_entries_serve_only_requests_without_a_system_prompt(proxy):
    warm(proxy)
    assert proxy.ask(QUESTION, system="Answer in French.").text != ANSWER


def test_answers_that_warm_generated_are_served_too_but_other_socket_entries_are_not(proxy):
    warm(proxy, chat_binding("m"), origin="questions.txt")
    warm(proxy, chat_binding("other"), reviewed=False)
    assert proxy.ask(QUESTION, key=proxy.profile).text == ANSWER
    assert proxy.ask(QUESTION, key=proxy.profile, model="other").text != ANSWER


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("openai", {"response_format": {"type": "json_object"}}),
        ("openai", {"tools": [{"type": "function", "function": {"name": "f"}}]}),
        ("openai", {"guided_regex": "yes|no"}),
        ("anthropic", {"output_config": {"format": {"type": "json_schema", "schema": {}}}}),
        ("chat", {"format": "json"}),
        ("generate", {"raw": True}),
    ],
)
def test_prose_does_not_stand_in_for_a_shaped_answer(proxy, kind, fields):
    warm(proxy)
    assert proxy.ask(QUESTION, kind).text == ANSWER
    assert proxy.ask(QUESTION, kind, **fields).outcome == "miss"


@pytest.mark.parametrize(("key_refusal", "invalid_status"), [(400, 400), (401, 422), (403, 500), (500, 404)])
def test_a_reply_that_proves_nothing_is_not_taken_for_acceptance(proxy, upstream, key_refusal, invalid_status):
    warm(proxy)
    upstream.keys, upstream.key_refusal, upstream.invalid_status = {proxy.profile}, key_refusal, invalid_status
    assert proxy.ask(QUESTION, key="wrong").status == key_refusal
    assert proxy.ask(QUESTION, key=proxy.profile).text == ANSWER


def test_with_the_model_down_a_new_key_is_served_only_where_none_is_needed(proxy, upstream):
    warm(proxy)
    assert proxy.ask("What is a passkey?").status == 200
    upstream.stop()
    assert proxy.ask(QUESTION, key=proxy.profile).text == ANSWER


def test_a_wrong_key_gets_nothing_although_the_listings_are_open(proxy, upstream):
    warm(proxy)
    upstream.keys = {proxy.profile}
    assert proxy.send("GET", "/v1/models", headers={"Authorization": "Bearer wrong"}).status == 200
    assert proxy.ask(QUESTION, key="wrong").status == 401
    assert proxy.ask(QUESTION, key=proxy.profile).text == ANSWER
    upstream.keys = set()
    assert proxy.ask("What is a passkey?", key=proxy.profile).status == 401
    assert proxy.ask(QUESTION, key=proxy.profile).status == 401


def test_a_browser_gets_on_a_hit_only_what_the_upstream_grants_its_origin(proxy):
    warm(proxy)
    proxy.ask("What is a passkey?", headers={"Origin": "https://app.example"})
    for origin, granted in (("https://app.example", "https://app.example"), ("https://other.example", None)):
        hit = proxy.ask(QUESTION, headers={"Origin": origin})
        assert (hit.text, hit.headers["Access-Control-Allow-Origin"]) == (ANSWER, granted)


def test_a_server_declared_open_is_never_probed(tight, upstream):
    warm(tight)
    upstream.stop()
    assert tight.ask(QUESTION, key="dummy").text == ANSWER


def test_what_was_learnt_of_the_upstream_outlasts_a_restart_with_the_model_down(daemon, upstream):
    upstream.keys = {"sk-first-secret", "sk-second-secret"}
    proxy = start_sidecar(daemon, upstream.url, "semantic = false")
    warm(proxy)
    assert proxy.ask(QUESTION).status == 401
    assert proxy.ask(QUESTION, key="sk-first-secret").text == ANSWER
    own = proxy.ask("What is a passkey?", key="sk-second-secret")
    assert daemon.stop() == 0

    upstream.stop()
    proxy = start_sidecar(daemon, upstream.url, "semantic = false")
    assert proxy.ask(QUESTION, key="sk-first-secret").text == ANSWER
    assert proxy.ask("What is a passkey?", key="sk-second-secret").text == own.text
    assert [proxy.ask(QUESTION, key=key).status for key in ("sk-unknown-secret", None)] == [502, 502]
    assert daemon.stop() == 0

    upstream.start()
    upstream.keys = {"sk-second-secret"}
    proxy = start_sidecar(daemon, upstream.url, "semantic = false")
    assert proxy.ask(QUESTION, key="sk-first-secret").status == 401
    assert daemon.stop() == 0
    assert not [file for file in daemon.folder.rglob("*") if file.is_file() and b"-secret" in file.read_bytes()]
