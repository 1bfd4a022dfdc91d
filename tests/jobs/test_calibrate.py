import pytest

from semcached.jobs.calibrate import Trial, calibrate
from semcached.jobs.files import Document, Source
from semcached.jobs.pairs import read_pairs
from semcached.records import Calibration
from tests.jobs.conftest import EXAMPLES


def trials(count, *, same, risk, similarity=0.9):
    return [Trial(line=1, a="a", b="b", same=same, exact=False, similarity=similarity, risk=risk, reason="")] * count


def advise(trials):
    current = Calibration(max_wrong_rate=0.01)
    return calibrate(trials, Document(), profile="p", encoder="e", current=current, target=0.01)


def test_settings_that_work_are_kept():
    result = advise(trials(20, same=True, risk=0.001) + trials(20, same=False, risk=None))
    assert result.recommended == result.current


def test_errors_tighten_the_rate_enough_to_hold_at_its_loosest():
    result = advise(trials(20, same=True, risk=0.001) + trials(20, same=False, risk=0.04))
    assert (result.current.errors, result.recommended.max_wrong_rate, result.wrongly_served) == (20, 0.002, [])


def test_a_floor_is_recommended_where_only_similarity_separates():
    result = advise(trials(20, same=True, risk=0.01, similarity=0.96) + trials(20, same=False, risk=0.01))
    assert (result.recommended.max_wrong_rate, result.recommended.min_similarity) == (0.01, 0.93)


@pytest.mark.parametrize(("different", "rate"), [(20, 0.01), (100, 0.02)])
def test_loosening_takes_more_evidence(different, rate):
    paraphrases = trials(10, same=True, risk=0.01) + trials(10, same=True, risk=0.08)
    assert advise(paraphrases + trials(different, same=False, risk=None)).recommended.max_wrong_rate == rate


def test_no_setting_separates_them():
    result = advise(trials(20, same=True, risk=0.01) + trials(20, same=False, risk=0.01))
    assert (result.outcome, result.recommended, len(result.wrongly_served)) == ("not_separable", None, 20)


def test_too_few_pairs_apply_nothing(write, run, profile):
    path = write("p.csv", "a,b,same\nHow can I pay?,how can I pay,no\n")
    output = run("calibrate", path, "--profile", profile, "--apply", status=1).stdout
    assert "Too few pairs" in output and "Different, but served" in output


def test_the_daemon_then_serves_what_was_predicted(run, shared, profile):
    result = run("calibrate", EXAMPLES / "pairs.csv", "--profile", profile, "--target", 0.002, "--apply", "--json")
    assert shared.client.profile(profile).settings["max_wrong_rate"] == result["recommended"]["max_wrong_rate"] <= 0.002
    pairs, missed = read_pairs(Source(EXAMPLES / "pairs.csv"))[0], {trial["line"] for trial in result["missed"]}
    for pair in pairs:
        shared.client.store(pair.a, "See the help centre.", profile=profile, context={"line": pair.line})
    shared.client.settle()
    for pair in pairs:
        found = shared.client.lookup(pair.b, profile=profile, context={"line": pair.line}, probe=True)
        assert found.hit == (pair.same and pair.line not in missed), found
