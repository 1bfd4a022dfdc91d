import json

import pytest

from semcached.config import load_config
from semcached.errors import InvalidError
from semcached.records import Calibration

QUESTION, PARAPHRASE = "How do I reset my password?", "Hi, how do I reset my password?"


def test_profiles_override_settings_and_switches_reach_api_and_cli(daemon):
    client = daemon.start("audit_rate = 0").client
    for profile in ("default", "off", "exact", "strict"):
        client.store(QUESTION, "Use the link on the sign-in page.", profile=profile)
    client.settle()
    daemon.stop()
    daemon.start(
        "audit_rate = 0\n[profiles.off]\nenabled = false\n[profiles.exact]\nsemantic = false\n"
        "[profiles.strict]\nmin_similarity = 0.9999"
    )
    codes = {
        profile: [client.lookup(question, profile=profile).code for question in (QUESTION, PARAPHRASE)]
        for profile in ("default", "off", "exact", "strict")
    }
    assert codes == {
        "default": ["exact", "verified"],
        "off": ["disabled", "disabled"],
        "exact": ["exact", "semantic_off"],
        "strict": ["exact", "below_min_similarity"],
    }
    assert client.store(QUESTION, "Yes.", profile="off").reason == "disabled"
    assert client.stats().profile_settings["exact"]["semantic"] is False
    daemon.stop()
    assert json.loads(daemon.cli("ask", "--json", "--profile", "off", QUESTION).stdout)["status"] == "bypass"


def test_a_switch_and_a_calibration_survive_a_crash(daemon):
    client = daemon.start("semantic = false").client
    client.store(QUESTION, "Old.")
    client.store(QUESTION, "New.", kb_version="2")
    under_way = client.lookup("Is it free?")
    client.profile(kb_version="2", calibration=Calibration(max_wrong_rate=0.002))
    daemon.stop(9)
    daemon.start()
    assert client.lookup(QUESTION).answer == "New."
    assert client.profile().settings["max_wrong_rate"] == 0.002
    assert client.store("Is it free?", "Yes.", request_id=under_way.request_id).reason == "stale"


def test_a_change_of_model_embeds_again_and_a_restart_does_not(daemon):
    client = daemon.start("audit_rate = 0").client
    client.store(QUESTION, "Use the link on the sign-in page.")
    client.settle()
    before = client.lookup(PARAPHRASE).similarity
    daemon.stop()
    daemon.start('audit_rate = 0\nmodel = "english"')
    hit = client.lookup(PARAPHRASE)
    assert hit.status == "semantic"
    assert hit.similarity != before
    daemon.stop()
    (index,) = (daemon.data_dir / "indexes").glob("*.usearch")
    saved = index.stat().st_mtime_ns
    daemon.start(settle=False)
    assert client.health().pending <= 1  # opening the index
    client.settle()
    assert client.lookup(PARAPHRASE).similarity == hit.similarity
    daemon.stop()
    assert index.stat().st_mtime_ns == saved


def test_exact_hits_are_served_without_the_model(daemon):
    client = daemon.start('model = "no/such-model"', settle=False).client
    client.store(QUESTION, "Use the link.")
    assert client.lookup(QUESTION).status == "exact"
    assert client.lookup(PARAPHRASE).code in ("model_loading", "model_unavailable")
    result = daemon.cli("check")
    assert "consistent" in result.stdout
    assert client.health().status == "degraded"


def test_flags_override_the_environment_which_overrides_the_file(folder, monkeypatch):
    file = folder / "config.toml"
    file.write_text('socket = "file.sock"\ndata_dir = "/file"\nttl = 5\n[profiles.a]\naudit_rate = 0')
    monkeypatch.setenv("SEMCACHED_DATA_DIR", "/environment")
    config = load_config(file)
    assert (config.socket, str(config.data_dir)) == (folder / "file.sock", "/environment")
    assert (config.settings("a").ttl, config.settings("a").audit_rate) == (5, 0)
    assert load_config(file, data_dir=folder).data_dir == folder


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("min_similarity = 93", "min_similarity"),
        ("semantik = false", "semantik"),
        ("[profiles.a]\nttl = -1", "profile 'a'"),
        ("[profiles.a]\nsize_limit = 2000000", "size_limit"),
        ('question_pattern = "("', "question_pattern"),
        ("size_limit = 10", "size_limit"),
        ("ttl = ", "cannot read"),
    ],
)
def test_a_bad_setting_is_named(folder, text, named):
    (folder / "config.toml").write_text(text)
    with pytest.raises(InvalidError, match=named):
        load_config(folder / "config.toml")
