import asyncio

import pytest
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage

from semcached.langchain import SemcachedCache

PAY = "How can I pay?"


@pytest.fixture
def make_cache(shared, profile):
    return lambda **options: SemcachedCache(shared.socket, profile=profile, timeout=60, **options)


def chat(cache, first="By card."):
    return GenericFakeChatModel(messages=iter([first, *["Afresh."] * 9]), cache=cache)


def test_exact_and_semantic_hits_and_a_look_alike(make_cache, shared):
    model = chat(make_cache())
    model.invoke(PAY)
    shared.client.settle()
    replies = [model.invoke(question) for question in (PAY, f"Hi, {PAY}", "How can I not pay?")]
    assert [reply.content for reply in replies] == ["By card.", "By card.", "Afresh."]
    about = replies[1].response_metadata["semcached"]
    assert about["status"] == "semantic"
    assert shared.client.feedback(about["request_id"], False).action == "withdrawn"


def test_a_completion_model_awaited(make_cache):
    model = FakeListLLM(responses=["By card.", "Afresh."], cache=make_cache())
    assert [asyncio.run(model.ainvoke(PAY)) for _ in range(2)] == ["By card."] * 2


@pytest.mark.parametrize(
    ("messages", "options"),
    [
        ([("system", "Answer in French."), ("user", PAY)], {}),
        ([("user", "I live in Peru."), ("assistant", "Noted."), ("user", PAY)], {}),
        ([("user", [{"type": "text", "text": PAY}, {"type": "image_url", "image_url": {"url": "data:,"}}])], {}),
        (PAY, {"stop": ["."]}),
    ],
)
def test_anything_else_that_changes_the_answer_misses(make_cache, messages, options):
    model = chat(make_cache())
    model.invoke(PAY)
    assert model.invoke(messages, **options).content == "Afresh."
    assert model.invoke(PAY).content == "By card."


def test_contexts_share_nothing(make_cache):
    chat(make_cache(context={"tenant": 1})).invoke(PAY)
    assert chat(make_cache(context={"tenant": 2}), "In cash.").invoke(PAY).content == "In cash."
    assert chat(make_cache(context={"tenant": 1}), "In cash.").invoke(PAY).content == "By card."


@pytest.mark.parametrize(
    "first",
    [
        AIMessage("By ca", response_metadata={"finish_reason": "length"}),
        AIMessage("By ca", response_metadata={"stop_reason": "max_tokens"}),
        AIMessage("Looking it up.", tool_calls=[{"name": "search", "args": {}, "id": "1"}]),
    ],
)
def test_an_answer_that_is_not_whole_is_not_stored(make_cache, first):
    model = chat(make_cache(), first)
    model.invoke(PAY)
    assert model.invoke(PAY).content == "Afresh."


def test_warmed_answers_are_served_when_asked_for_and_survive_clear(make_cache, warm, write):
    warm(write("f.txt", f"Q: {PAY}\nA: In cash."), "--model", "m", "--system-file", write("system.txt", "Be brief."))
    messages, cache = [("system", "Be brief."), ("user", PAY)], make_cache()
    assert [chat(cache, first).invoke(messages).content for first in ("By card.", "Afresh.")] == ["By card."] * 2
    cache.clear()
    assert chat(cache, "By cheque.").invoke(messages).content == "By cheque."
    assert chat(make_cache(warmed="m")).invoke(messages).content == "In cash."
    assert chat(make_cache(warmed="m")).invoke(PAY).content == "By card."


def test_the_model_answers_when_the_daemon_is_down(folder):
    model = chat(SemcachedCache(folder / "none.sock"))
    assert [model.invoke(PAY).content for _ in range(2)] == ["By card.", "Afresh."]
