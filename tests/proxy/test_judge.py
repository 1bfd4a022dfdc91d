"""The upstream model as a judge of near misses."""

import json
import re

import pytest

from semcached.proxy import exam
from tests.support import wait_for

STORED = "How long does delivery take?"
NEAR = "Hi, how long does delivery take?"  # a near miss, as the judged profile accepts no risk
VETOED = "How long does delivery not take?"
LABELS = {(pair.asked, pair.stored_question): pair.same for pair in exam.pairs()}


def judged_pair(prompt):
    texts = dict(re.findall(r'^(New|Earlier) question: (".*")$', prompt, re.MULTILINE))
    return (json.loads(texts["New"]), json.loads(texts["Earlier"])) if texts else None


@pytest.fixture
def court(usual, upstream, monkeypatch):
    """Stores an answer, then has a model of this test's own, which judges by `opinion`, meet a near miss."""
    proxy, usual_answer = usual.fresh("judged"), upstream.answer
    model = proxy.headers["Semcached-kb-version"]

    def convene(opinion, kind="openai"):
        monkeypatch.setattr(
            upstream, "answer", lambda text: opinion(pair) if (pair := judged_pair(text)) else usual_answer(text)
        )

        def ask(question):
            return proxy.ask(question, kind, model=model, key="judge's key")

        upstream.keys = {"judge's key"}
        stored = ask(STORED)
        proxy.daemon.client.settle()
        assert [ask(question).outcome for question in (VETOED, NEAR)] == ["miss", "miss"]
        return ask, stored.text, model

    return convene


def heard(upstream):
    return [pair for seen in upstream.generations() if (pair := judged_pair(seen.question))]


def test_after_a_yes_the_next_asker_gets_the_stored_answer(court, upstream, kind):
    ask, stored, _ = court(lambda pair: "Yes." if LABELS.get(pair, True) else "No.", kind)
    wait_for(lambda: ask(NEAR).text == stored, 20)
    assert heard(upstream) == [*LABELS, (NEAR, STORED)]  # the exam came first, and the vetoed pair never
    assert ask(VETOED).text != stored


def test_after_a_no_nothing_changes(court, upstream):
    ask, stored, _ = court(lambda pair: "yes" if LABELS.get(pair) else "no")
    wait_for(lambda: (NEAR, STORED) in heard(upstream) and not upstream.running, 20)
    assert ask(NEAR).text != stored


@pytest.mark.parametrize("reply", ["Yes", "No", "It depends."])
def test_a_model_that_fails_the_exam_judges_nothing(court, usual, upstream, reply):
    ask, stored, model = court(lambda _: reply)
    wait_for(lambda: f"'{model}' failed the judge's exam" in usual.daemon.log.read_text(), 20)
    assert (NEAR, STORED) not in heard(upstream)
    assert ask(NEAR).text != stored


def test_the_judge_is_off_by_default(proxy, upstream):
    proxy.ask(STORED)
    proxy.daemon.client.settle()
    proxy.ask(NEAR)
    proxy.ask("What is a passkey?")
    assert not heard(upstream)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        *((reply, True) for reply in ("yes", " **Yes**.", "Yes, it can.", "<think>No?\nHm.</think>\n\nYES")),
        *((reply, False) for reply in ("no", "No.\nThey differ.", "<think>yes</think>No")),
        *((reply, None) for reply in ("", "Yesterday", "yes or no", "Yes/No", "<think>yes", "Not quite: yes")),
    ],
)
def test_only_a_plain_yes_is_a_yes(reply, verdict):
    assert exam.read_verdict(reply) is verdict
