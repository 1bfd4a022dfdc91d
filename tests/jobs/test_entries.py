"""`list`, `show`, `export`, `import`, `switch`, `review` and `stats`."""

import csv
import json
import signal
import subprocess

import pytest

from tests.jobs.conftest import lines
from tests.support import SEMCACHED

PAY, RETURN = "How can I pay?", "How do I return an item?"
HOSTILE = '=HYPERLINK("x") <script>alert(1)</script> \x1b[2J\u2028 '


@pytest.fixture
def store(shared, profile):
    def store(question, answer, **fields):
        reply = shared.client.store(question, answer, profile=profile, **fields)
        assert reply.stored, reply
        return reply.id

    return store


def test_list_and_show(run, store, ask, profile):
    entry_id = store(PAY, HOSTILE, reviewed=True)
    store(RETURN, "By post.")
    ask(RETURN)

    def listed(*options):
        return [entry["question"] for entry in run("list", "--profile", profile, "--json", *options)]

    assert listed("--most-asked", "--limit", 1) == listed("--generated") == listed("--search", "POST") == [RETURN]
    assert listed("--reviewed") == [PAY] and listed("--flagged") == []
    assert entry_id in run("list", "--profile", profile).stdout
    assert run("show", entry_id, "--json")["answer"] == HOSTILE
    assert "\\x1b[2J" in run("show", entry_id).stdout
    assert "no entry" in run("show", "0" * 16, status=1).stderr


def test_export_and_import_round_trip_to_another_box(run, store, profile, daemon, tmp_path):
    store(PAY, HOSTILE, reviewed=True, sources=["a.md"], origin="faq", context={"model": "m"})
    store(RETURN, "By post.", kb_version="v2", tokens=5, extra={"usage": 1})
    path = tmp_path / "all.jsonl"
    assert run("export", path, "--profile", profile, "--json")["exported"] == 2
    assert path.stat().st_mode & 0o077 == 0
    daemon.start("semantic = false").cli("import", path)
    assert daemon.cli("export").stdout == path.read_text()
    assert daemon.client.lookup(PAY, profile=profile, context={"model": "m"}).answer == HOSTILE


def test_imported_phrasings_follow_their_original_into_another_profile(run, warm, write, profile, shared):
    warm(write("f.txt", f"Q: {PAY}\nA: By card."), "--command", f"echo Hi, {PAY}", "--phrasings", 1)
    other = f"{profile}-copy"
    run("import", "-", "--profile", other, input=run("export", "--profile", profile).stdout)
    original = shared.client.lookup(PAY, profile=other).id
    assert shared.client.flush(id=original) == 2


def test_a_damaged_export_imports_nothing_and_an_expired_entry_is_named(run, store, ask, write, profile, shared):
    store(PAY, "By card.")
    entry = json.loads(run("export", "--profile", profile).stdout)
    shared.client.flush(profile=profile)
    assert "line 2" in run("import", write("cut.jsonl", json.dumps(entry) + '\n{"id": '), status=1).stderr
    assert ask(PAY) is None
    expired = write("old.jsonl", json.dumps(entry | {"expires": 1}))
    assert lines(run("import", expired, "--json", status=1)["refused"]) == [1]


def test_a_csv_export_stays_text_and_warms_back(run, warm, store, ask, profile, shared, tmp_path):
    store("-r or -R?", HOSTILE, reviewed=True)
    run("export", path := tmp_path / "all.csv", "--profile", profile)
    with path.open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["question"][0] == row["answer"][0] == "'"
    shared.client.flush(profile=profile)
    warm(path)
    assert ask("-r or -R?") == HOSTILE.strip()


def test_a_switch_warms_the_most_asked_then_drops_the_old_version(run, store, ask, profile, shared):
    store(PAY, "By card.", sources=["pay.md"])
    store(RETURN, "By post.")
    ask(PAY)
    command = 'echo "Use the wallet of $SEMCACHED_KB_VERSION."'
    assert run("switch", "v2", "--profile", profile, "--top", 1, "--command", command, "--json")["removed"] == 2
    assert [ask(PAY), ask(RETURN)] == ["Use the wallet of v2.", None]
    assert shared.client.profile(profile).versions == {"v2": 1}
    assert shared.client.flush(profile=profile, source="pay.md") == 1


@pytest.mark.parametrize("options", [["--command", "false"], []])
def test_a_switch_that_would_go_cold_changes_nothing(run, store, ask, profile, options):
    store(PAY, "By card.")
    run("switch", "v2", "--profile", profile, *options, status=1)
    assert ask(PAY) == "By card."


@pytest.mark.parametrize(("choice", "answer"), [("carry", "By card."), ("drop", None)])
def test_a_switch_loses_nothing_reviewed_unless_told_to(run, store, ask, profile, choice, answer):
    store(PAY, "By card.", reviewed=True, context={"model": "m"})
    store(RETURN, "By post.", reviewed=True)
    store(RETURN, "By courier.", reviewed=True, kb_version="v2")
    assert PAY in run("switch", "v2", "--profile", profile, status=1).stderr
    assert ask(RETURN) == "By post."
    result = run("switch", "v2", "--profile", profile, "--reviewed", choice, "--json")
    assert [ask(PAY, context={"model": "m"}), ask(RETURN)] == [answer, "By courier."]
    assert result["left_behind"] == ([] if answer else [PAY])


def test_review(run, store, ask, profile, shared):
    def review(typed):
        return run("review", "--profile", profile, input=typed).stdout

    assert "no recent" in review("")
    store(PAY, "By card.\x1b[2J", reviewed=True)
    shared.client.settle()
    assert ask(f"Hi, {PAY}")
    for typed in ("", "q\n", "\nmaybe\ns\n"):
        assert "Reviewed 0" in review(typed)
    output = review("n\n")
    assert "1 wrong" in output and "\\x1b" in output
    assert ask(f"Hi, {PAY}") is None and ask(PAY)

    store(RETURN, "By post.")
    shared.client.settle()
    assert ask(f"Hi, {RETURN}")
    (sample,) = run("review", "--profile", profile, "--json")["samples"]
    run("review", "--accept", sample["request_id"])
    assert shared.client.lookup(f"Hi, {RETURN}", profile=profile).status == "exact"
    audited = run("stats", "--json")["profiles"][profile]["audited_error"]
    assert (audited["count"], audited["total"]) == (1, 2)


def test_stats_as_text_and_as_a_page_that_loads_nothing(run, shared, tmp_path):
    name = "<script>alert(1)</script>\x1b[2J"
    shared.client.store(PAY, "By card.", profile=name, tokens=7, latency_ms=900)
    for _ in range(200):
        shared.client.lookup(PAY, profile=name)
    text = run("stats", "--html", page := tmp_path / "stats.html").stdout
    assert "Hit rate" in text and "1,400" in text and "max_wrong_rate=0.01" in text and "\x1b" not in text
    html = page.read_text()
    assert "<svg" in html and "&lt;script&gt;" in html
    assert not any(word in html for word in ("<script", "src=", "href=", "url(", "\x1b"))


def test_watch_updates_until_interrupted(shared, daemon):
    command = [*SEMCACHED, "stats", "--watch", "--json", "--interval", "0.01"]
    with subprocess.Popen(command, env=shared.env, stdout=subprocess.PIPE) as process:
        assert all("hit_rate" in json.loads(process.stdout.readline()) for _ in range(2))
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0
    assert "needs a running daemon" in daemon.cli("stats", "--watch", check=False).stderr


def test_help_and_stats_import_nothing_heavy(shared):
    for arguments in (["--help"], ["stats"]):
        command = [SEMCACHED[0], "-X", "importtime", *SEMCACHED[1:], *arguments]
        imports = subprocess.run(command, env=shared.env, capture_output=True, text=True, check=True).stderr
        names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert names.isdisjoint({"numpy", "aiohttp", "asyncio", "bs4", "tqdm", "semcached.engine"})
