import random

from hypothesis import given, settings
from hypothesis import strategies as st

from semcached.policy.budget import Budget

RATE = 0.01


def spend(budget, risks):
    served = []
    for risk in risks:
        if risk <= budget.max_risk(RATE):
            budget.record_hit(risk)
            served.append(risk)
    return served


def test_the_mean_risk_of_hits_settles_at_the_rate():
    pick = random.Random(0)
    served = spend(Budget(), (pick.expovariate(30) for _ in range(20_000)))
    assert 0.7 * RATE < sum(served) / len(served) < 1.05 * RATE


def test_easy_traffic_does_not_pay_for_a_reckless_hit():
    budget = Budget()
    spend(budget, [0.0005] * 5000)
    assert budget.max_risk(RATE) <= 10 * RATE


def test_wrong_audits_tighten_the_limit_and_right_ones_restore_it():
    budget = Budget()
    for _ in range(10):
        budget.record_audit(wrong=True)
    assert budget.max_risk(RATE) < Budget().max_risk(RATE) / 5
    for _ in range(400):
        budget.record_audit(wrong=False)
    assert budget.max_risk(RATE) == Budget().max_risk(RATE)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 0.5) | st.booleans()), st.floats(0, 1), st.floats(0, 1))
def test_a_lower_rate_never_allows_more_and_zero_allows_nothing(events, first, second):
    budget = Budget()
    for event in events:
        budget.record_audit(wrong=event) if isinstance(event, bool) else budget.record_hit(event)
    assert budget.max_risk(0) == 0
    assert budget.max_risk(min(first, second)) <= budget.max_risk(max(first, second)) + 1e-12
