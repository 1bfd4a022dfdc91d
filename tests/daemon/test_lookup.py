import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_for

QUESTION, ANSWER = "Posso cancelar depois de 30 dias?", "Sim, pode cancelar a qualquer momento, sem multa."
PARAPHRASE = "Oi, posso cancelar depois de 30 dias?"


@pytest.fixture
def cache(shared):
    return shared.client


def statuses(cache, **scope):
    cache.settle()
    return cache.lookup(QUESTION, **scope).status, cache.lookup(PARAPHRASE, **scope).status


def test_repeats_and_paraphrases_hit_and_look_alikes_miss(cache, profile):
    stored = cache.store(QUESTION, ANSWER, profile=profile)
    cache.settle()
    exact = cache.lookup("  posso CANCELAR  depois de 30 dias", profile=profile)
    assert (exact.status, exact.answer, exact.id, exact.similarity) == ("exact", ANSWER, stored.id, 1)
    similar = cache.lookup(PARAPHRASE, profile=profile)
    assert (similar.status, similar.answer, similar.nearest) == ("semantic", ANSWER, QUESTION)
    for look_alike, code in [
        ("Não posso cancelar depois de 30 dias?", "negation"),
        (QUESTION.replace("3", "6"), "number"),
    ]:
        miss = cache.lookup(look_alike, profile=profile)
        assert (miss.status, miss.answer) == ("miss", None)
        assert code in miss.code
        assert QUESTION in miss.reason


@pytest.mark.parametrize(
    "other", [{"profile": "other"}, {"kb_version": "2"}, {"context": {"model": "b", "n": 1}}, {"context": None}]
)
def test_no_layer_crosses_a_scope(cache, profile, other):
    scope = {"profile": profile, "kb_version": "1", "context": {"model": "a", "n": 1}}
    cache.store(QUESTION, ANSWER, **scope)
    assert statuses(cache, **scope | {"context": {"n": 1, "model": "a"}}) == ("exact", "semantic")
    assert statuses(cache, **scope | other) == ("miss", "miss")


def test_many_contexts_do_not_hide_each_others_hits(cache, profile):
    for user in range(300):
        cache.store(QUESTION, f"Sim. Ref {'abcdefghij'[user % 10]}.", profile=profile, context={"user": user})
    cache.settle()
    for user in range(0, 300, 7):
        hit = cache.lookup(PARAPHRASE, profile=profile, context={"user": user})
        assert hit.answer == f"Sim. Ref {'abcdefghij'[user % 10]}."


def test_requests_in_one_json_template_share_no_answer(cache, profile):
    def request(number, language="fr"):
        return {"task": "Translate the text faithfully. " * 5, "targetLanguage": language, "text": f"Chapter {number}"}

    for number in range(199):
        assert cache.lookup(json.dumps(request(number)), profile=profile).code == "fingerprint"
        assert cache.store(json.dumps(request(number)), f"Chapitre {number}", profile=profile).stored
    cache.settle()
    assert cache.lookup(json.dumps(request(7), indent=4, sort_keys=True), profile=profile).answer == "Chapitre 7"
    assert not cache.lookup(json.dumps(request(7, "zh")), profile=profile).hit
    assert cache.stats().misses["fingerprint"] >= 200


def test_prompts_with_a_long_common_opening_do_not_match(cache, profile):
    opening = "the shop sells garden tools and ships them across the country and " * 12
    cache.store(f"{opening} how are returns handled?", "By post.", profile=profile)
    cache.settle()
    assert cache.lookup(f"{opening} how are returns handled?", profile=profile).status == "exact"
    assert cache.lookup(f"{opening} how are refunds handled?", profile=profile).code == "fingerprint"


@pytest.mark.parametrize(
    ("flag", "code"),
    [({"personal": True}, "personal"), ({"used_tools": True}, "used_tools"), ({"turn": 2}, "earlier_turns")],
)
def test_the_callers_flags_bypass_lookup_and_store(cache, profile, flag, code):
    assert cache.store(QUESTION, ANSWER, profile=profile, reviewed=True, **flag).reason == code
    cache.store(QUESTION, ANSWER, profile=profile)
    bypass = cache.lookup(QUESTION, profile=profile, **flag)
    assert (bypass.status, bypass.code) == ("bypass", code)


def test_uncertain_and_empty_answers_are_not_stored(cache, profile):
    assert cache.store(QUESTION, ANSWER, profile=profile, uncertain=True).reason == "uncertain"
    assert cache.store(QUESTION, " ", profile=profile, reviewed=True).reason == "empty_answer"
    assert not cache.lookup(QUESTION, profile=profile).hit


def test_only_a_reviewed_entry_skips_detection(cache, profile):
    assert not cache.store("Where is my order?", "See Orders.", profile=profile).stored
    assert cache.lookup("Where is my order?", profile=profile).status == "bypass"
    assert cache.store("Where is my order?", "See Orders.", profile=profile, reviewed=True).stored
    assert cache.lookup("where is my order", profile=profile).status == "exact"


def test_a_generated_answer_never_overwrites_a_reviewed_one(cache, profile):
    assert cache.store(QUESTION, ANSWER, profile=profile, reviewed=True).change == "new"
    assert cache.store(QUESTION, "Não.", profile=profile).reason == "reviewed_entry_exists"
    assert cache.store(QUESTION, ANSWER, profile=profile, reviewed=True).change == "renewed"
    assert cache.store(QUESTION, "Sim.", profile=profile, reviewed=True).change == "replaced"
    cache.settle()
    assert cache.lookup(PARAPHRASE, profile=profile).answer == "Sim."


def test_hits_do_not_renew_the_ttl_and_expiry_reaches_both_layers(cache, profile):
    cache.store(QUESTION, ANSWER, profile=profile, ttl=1.5)
    wait_for(lambda: not cache.lookup(QUESTION, profile=profile).hit)
    assert statuses(cache, profile=profile) == ("miss", "miss")
    wait_for(lambda: not cache.profile(profile).versions)


def test_max_age_and_refresh_miss_on_both_layers(cache, profile):
    cache.store(QUESTION, ANSWER, profile=profile)
    assert statuses(cache, profile=profile, max_age=600) == ("exact", "semantic")
    assert statuses(cache, profile=profile, max_age=0) == ("miss", "miss")
    assert statuses(cache, profile=profile, refresh=True) == ("miss", "miss")


def test_concurrent_lookups_each_get_their_own_answer(cache, profile):
    topics = ["reset my password", "return a parcel", "cancel a subscription", "download an invoice"]
    for topic in topics:
        cache.store(f"How do I {topic}?", f"Use the settings page to {topic}.", profile=profile)
    cache.settle()
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda topic: cache.lookup(f"Hello, how do I {topic}?", profile=profile), topics * 10)
    assert [reply.answer for reply in replies] == [f"Use the settings page to {topic}." for topic in topics * 10]


@pytest.mark.parametrize("by", ["profile", "kb_version", "source", "id"])
def test_a_flush_reaches_both_layers_and_nothing_else(cache, profile, by):
    scope, kept = {"profile": profile, "kb_version": profile}, {"profile": f"{profile}-kept"}
    stored = cache.store(QUESTION, ANSWER, sources=["terms.md", profile], **scope)
    cache.store(QUESTION, ANSWER, sources=["terms.md"], **kept)
    assert statuses(cache, **scope) == ("exact", "semantic")
    assert cache.flush(**{by: stored.id if by == "id" else profile}) == 1
    assert statuses(cache, **scope) == ("miss", "miss")
    assert statuses(cache, **kept) == ("exact", "semantic")


@pytest.mark.parametrize("with_id", [True, False])
@pytest.mark.parametrize("event", ["flush", "flush_source", "switch"])
def test_an_answer_under_way_during_a_flush_or_switch_is_refused(cache, profile, event, with_id):
    def generate_during(interruption):
        miss = cache.lookup(QUESTION, profile=profile)
        interruption()
        request_id = miss.request_id if with_id else None
        return cache.store(QUESTION, ANSWER, profile=profile, sources=[profile], request_id=request_id)

    events = {
        "flush": lambda: cache.flush(profile=profile),
        "flush_source": lambda: cache.flush(source=profile),
        "switch": lambda: cache.profile(profile, kb_version="2"),
    }
    assert generate_during(events[event]).reason == "stale"
    assert generate_during(lambda: cache.flush(profile="unrelated")).stored
