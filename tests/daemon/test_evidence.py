import pytest

from semcached import records
from semcached.errors import NotFoundError
from tests.support import Daemon

QUESTION, PARAPHRASE = "Can I cancel my plan after 30 days?", "Hello, can I cancel my plan after thirty days?"
ANSWER = "Yes, you can cancel your plan at any time from the billing page."


@pytest.fixture
def cache(shared):
    return shared.client


@pytest.fixture(scope="module")
def auditing(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("a")) as daemon:
        yield daemon.start("audit_rate = 1").client


def hit_on(cache, profile, **fields):
    cache.store(QUESTION, ANSWER, profile=profile, **fields)
    cache.settle()
    return cache.lookup(PARAPHRASE, profile=profile)


def judge(cache, profile, correct):
    (sample,) = cache.call("/v1/samples", records.SamplesRequest(profile=profile), records.SamplesReply).samples
    cache.call(
        "/v1/verdict", records.VerdictRequest(request_id=sample.request_id, correct=correct), records.FeedbackReply
    )
    return sample


@pytest.mark.parametrize(
    ("fresh", "wrong"),
    [
        ("Yes, you can cancel your plan whenever you like on the billing page.", 0),
        ("No, you cannot cancel your plan.", 1),
    ],
)
def test_an_audit_withdraws_the_entry_only_if_the_model_disagrees(auditing, profile, fresh, wrong):
    audit = hit_on(auditing, profile)
    assert (audit.status, audit.code, audit.answer) == ("miss", "audit", None)
    auditing.store(PARAPHRASE, fresh, profile=profile)
    auditing.settle()
    audited = auditing.stats().profiles[profile].audited_error
    assert (audited.count, audited.total) == (wrong, 1)
    assert audited.low <= audited.rate <= audited.high
    assert (auditing.lookup(QUESTION, profile=profile).status == "exact") is not bool(wrong)


def test_probes_and_reviewed_entries_are_never_audited(auditing, profile):
    hit_on(auditing, profile)
    assert auditing.lookup(PARAPHRASE, profile=profile, probe=True).status == "semantic"
    assert hit_on(auditing, profile, reviewed=True).status == "semantic"


def test_unhappy_feedback_withdraws_a_generated_answer_under_every_phrasing(cache, profile):
    cache.store("May I cancel my plan after 30 days?", ANSWER, profile=profile)
    assert cache.feedback(hit_on(cache, profile).request_id, satisfied=False).action == "withdrawn"
    assert list(cache.entries(profile=profile)) == []


def test_unhappy_feedback_reaches_an_answer_before_or_after_its_store(cache, profile):
    early = cache.lookup(QUESTION, profile=profile)
    cache.feedback(early.request_id, satisfied=False)
    assert cache.store(QUESTION, ANSWER, profile=profile, request_id=early.request_id).reason == "withdrawn"
    late = cache.lookup(QUESTION, profile=profile)
    assert cache.store(QUESTION, ANSWER, profile=profile).stored
    assert cache.feedback(late.request_id, satisfied=False).action == "withdrawn"
    assert not cache.lookup(QUESTION, profile=profile).hit


def test_unhappy_feedback_flags_a_reviewed_answer_and_blocks_that_match(cache, profile):
    hit = hit_on(cache, profile, reviewed=True)
    assert [cache.feedback(hit.request_id, satisfied=False).action for _ in range(2)] == ["flagged"] * 2
    assert not hit_on(cache, profile, reviewed=True).hit  # renewing the entry does not forget it
    assert cache.lookup(QUESTION, profile=profile).status == "exact"
    assert [entry.flags for entry in cache.entries(profile=profile, flagged=True)] == [1]
    assert cache.stats().profiles[profile].unhappy_with_cached.total == 1


def test_stats_warn_when_cached_answers_please_less(cache, profile):
    cache.store(QUESTION, ANSWER, profile=profile, reviewed=True)
    for _ in range(10):
        cache.feedback(cache.lookup(QUESTION, profile=profile).request_id, satisfied=False)
        cache.feedback(cache.lookup("Do you ship abroad?", profile=profile).request_id, satisfied=True)
    assert any(profile in warning and "please less" in warning for warning in cache.stats().warnings)


def test_an_accepted_match_becomes_a_phrasing_that_goes_with_its_answer(cache, profile):
    hit_on(cache, profile, reviewed=True)
    assert judge(cache, profile, correct=True).question == PARAPHRASE
    assert cache.lookup(PARAPHRASE, profile=profile).status == "exact"
    cache.store(QUESTION, "Only in the first month.", profile=profile, reviewed=True)
    assert cache.lookup(PARAPHRASE, profile=profile).answer != ANSWER


def test_a_rejected_match_is_not_served_again(cache, profile):
    hit_on(cache, profile)
    judge(cache, profile, correct=False)
    assert cache.lookup(PARAPHRASE, profile=profile).code == "rejected_match"


def test_samples_go_with_their_entry(cache, profile):
    hit = hit_on(cache, profile)
    cache.flush(profile=profile)
    with pytest.raises(NotFoundError):
        cache.call(
            "/v1/verdict", records.VerdictRequest(request_id=hit.request_id, correct=True), records.FeedbackReply
        )
