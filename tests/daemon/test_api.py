import json
import stat
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from semcached import records
from tests.support import SEMCACHED, http, wait_for

NESTED = '{"a":' * 100 + "1" + "}" * 100


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("/v1/lookup", "", 400),
        ("/v1/lookup", "[]", 400),
        ("/v1/lookup", b'{"question": "\xff"}', 400),
        ("/v1/lookup", '{"question": "\\ud800"}', 400),
        ("/v1/lookup", '{"question": "  "}', 400),
        ("/v1/lookup", '{"question": "a", "profil": "x"}', 400),
        ("/v1/lookup", json.dumps({"question": "a", "profile": "x" * 257}), 400),
        ("/v1/store", '{"question": "a", "answer": "b", "ttl": 0}', 400),
        ("/v1/flush", "{}", 400),
        ("/v1/flush", '{"all": true, "profile": "x"}', 400),
        ("/v1/flush", '{"id": "nonsense"}', 400),
        ("/v1/feedback", '{"request_id": "unknown", "satisfied": false}', 404),
        ("/v1/nothing", "{}", 404),
        ("/health", "{}", 405),
        pytest.param("/v1/lookup", f'{{"question": "a", "context": {NESTED}}}', 413, id="nesting"),
        pytest.param("/v1/lookup", '{"question": "a", "context": {"a":' + "[" * 10**5, 413, id="deep nesting"),
        pytest.param("/v1/lookup", json.dumps({"question": "a" * (2**20 + 1)}), 413, id="question"),
        pytest.param("/v1/store", json.dumps({"question": "a", "answer": "a" * (2**20 + 1)}), 413, id="answer"),
        pytest.param("/v1/lookup", " " * (records.LONGEST_BODY + 1), 413, id="body"),
    ],
)
def test_bad_requests_get_a_json_error(shared, route, body, status):
    code, reply = http(shared.socket, route, body)
    assert code == status
    assert set(json.loads(reply)["error"]) == {"code", "message"}


def test_a_large_payload_round_trips_byte_for_byte(shared, profile):
    question, answer = json.dumps({"text": "word " * 200_000}), "línea\r\n\u2028\x00" * 100_000
    assert shared.client.store(question, answer, profile=profile, reviewed=True).stored
    assert shared.client.lookup(question, profile=profile).answer == answer


def test_names_are_never_paths_and_credentials_never_reach_the_disk(shared):
    name = "../../escape/\x00'; --"
    scope = {"profile": name, "kb_version": "/etc", "context": {"key": "sk-very-secret"}}
    shared.client.store("How do refunds work?", "By bank transfer.", **scope)
    shared.client.settle()
    assert shared.client.lookup("Hi, how do refunds work?", **scope).hit
    files = [path for path in shared.folder.rglob("*") if path.is_file()]
    assert not any("escape" in str(path) or b"sk-very-secret" in path.read_bytes() for path in files)


def test_the_socket_and_the_data_are_private(shared):
    assert stat.S_IMODE(shared.socket.stat().st_mode) == 0o600
    assert stat.S_IMODE(shared.data_dir.stat().st_mode) == 0o700


def test_flushed_text_leaves_the_disk(shared, profile):
    shared.client.store("What is the launch name?", "Quillfeather.", profile=profile)
    shared.client.flush(profile=profile)
    assert not any(b"Quillfeather" in path.read_bytes() for path in (shared.data_dir / "entries").iterdir())


def test_one_bad_entry_does_not_fail_a_batch(shared, profile):
    batch = [records.StoreRequest(question=text, answer="Yes.", profile=profile) for text in ("", "Is it free?")]
    assert [reply.stored for reply in shared.client.store_many(batch)] == [False, True]


def test_traffic_shows_in_stats_metrics_and_log_but_probes_do_not(daemon):
    client = daemon.start("semantic = false").client
    scope = {"profile": "shop", "context": {"model": "llama"}}
    client.lookup("Is delivery free?", **scope)
    client.store("Is delivery free?", "Yes.", tokens=40, latency_ms=1500, **scope)
    client.lookup("Is delivery free?", probe=True, **scope)
    hit = client.lookup("Is delivery free?", **scope)
    client.lookup("Is delivery free?", personal=True)
    daemon.stop()
    stats = daemon.start().client.stats()
    assert (stats.lookups, stats.exact_hits, stats.tokens_saved, stats.seconds_saved) == (3, 1, 40, 1.5)
    assert (stats.misses, stats.bypasses) == ({"semantic_off": 1}, {"personal": 1})
    assert stats.profiles["shop"].hit_rate == stats.models["llama"].hit_rate == 0.5
    assert stats.latency["generation"].mean == 1500
    families = {
        family.name: family for family in text_string_to_metric_families(http(daemon.socket, "/metrics")[1].decode())
    }
    assert all(name.startswith("semcached_") for name in families)
    assert sum(sample.value for sample in families["semcached_lookups"].samples) == 3
    lines = [json.loads(line) for line in daemon.log.read_text().splitlines() if line.startswith("{")]
    assert [line["layer"] for line in lines] == ["miss", "exact", "bypass"]
    assert (lines[1]["request_id"], lines[1]["tokens_saved"]) == (hit.request_id, 40)
    assert "delivery" not in daemon.log.read_text()


def test_labels_and_shards_are_bounded(daemon):
    client = daemon.start("semantic = false\nmax_shards = 250\nlog_questions = true").client
    replies = [client.store("Is it free?", "Yes.", profile=f"p{number}") for number in range(260)]
    assert [reply.reason for reply in replies] == [None] * 250 + ["too_many_shards"] * 10
    assert client.store("Is it quick?", "Yes.", profile="p0").stored
    assert len(client.stats().profiles) == 201
    client.lookup("Is it logged?")
    wait_for(lambda: "Is it logged?" in daemon.log.read_text())


def test_stats_warn_of_collapse_and_of_entries_out_of_reach(daemon):
    client = daemon.start('semantic = false\nvolatile_fields = ["text"]').client
    client.store("Is delivery free?", "Yes.", reviewed=True, context={"model": "old"})
    client.store('{"task": "translate", "text": "0"}', "zéro")
    assert client.stats().warnings == []
    for number in range(40):
        client.lookup(json.dumps({"task": "translate", "text": str(number)}), model="new")
    collapse, reach = client.stats().warnings
    assert "40 different requests" in collapse
    assert "cannot reach 1" in reach
    assert "'new'" in reach


def test_a_log_that_nobody_reads_does_not_stop_requests(daemon):
    command = [*SEMCACHED, "serve"]
    daemon.config.write_text("semantic = false")
    daemon.process = subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    daemon.process.stdout.readline()
    assert all(daemon.client.lookup("Is it free?").status == "miss" for _ in range(3000))
    assert daemon.stop() == 0
