import csv
import json

import pytest

from semcached.jobs.faq import read_items
from semcached.jobs.files import Source
from tests.jobs.conftest import EXAMPLES, lines

PAY = "How can I pay?"


def test_the_split_by_layer_leaves_the_store_untouched(write, daemon, tmp_path):
    payloads = [json.dumps({"task": "translate", "text": text}) for text in ("Good morning", "Good evening")]
    history = [PAY, "how can I pay", PAY, f"Hi, {PAY}", "How can I not pay?", *payloads, payloads[0]]
    path = write("h.txt", "\n".join(history + ["Where is order #12345678?"] * 2))
    result = json.loads(daemon.cli("estimate", path, "--json", "--most-asked", top := tmp_path / "top.txt").stdout)
    assert [result[share] for share in ("exact", "semantic", "never_cacheable", "ceiling")] == [0.3, 0.1, 0.2, 0.4]
    assert "no logged answer" in result["caveats"][0]
    assert not daemon.data_dir.exists()
    assert [item.question for item in read_items(Source(top), "default")[0]][:2] == [PAY, payloads[0]]


def test_scope_expiry_and_refused_answers_count(write, run):
    rows = [
        {"time": 1_800_000_000, "question": PAY, "answer": "By card.", "count": 2},
        {"time": 1_800_000_001, "question": PAY, "answer": "By card.", "model": "other"},
        {"time": 1_800_000_002, "question": PAY, "answer": "By card.", "profile": "other"},
        {"time": 1_800_000_003, "question": PAY, "answer": "By card.", "turn": 3},
        {"time": 1_800_000_004, "question": "Why is it so?", "answer": "I'm sorry, I don't know.", "count": 3},
        {"time": 1_800_100_000, "question": f"Hi, {PAY}", "answer": "By card."},
        {"time": 1_800_200_000, "question": PAY, "answer": "By card."},
        {"time": 1_800_200_001},
    ]
    result = run("estimate", write("h.jsonl", "\n".join(map(json.dumps, reversed(rows)))), "--json")
    assert (result["requests"], result["served"], result["never_cacheable"]) == (10, 0.1, 0.4)
    assert result["verdict"] == "probably not worth it" and lines(result["unread"]) == [1]


def test_past_the_replay_limit_repeats_are_counted_and_the_rest_is_sampled(write, run):
    questions = [f"What is plan {n}?" for n in range(25)]
    greeted = [f"{greeting}, {question}" for greeting in ("Hi", "Hello") for question in questions]
    result = run("estimate", write("h.txt", "\n".join(questions + greeted + questions)), "--replay-limit", 25, "--json")
    assert (result["replayed"], result["exact"]) == (25, 0.25)
    assert result["semantic"] == pytest.approx(0.5, abs=0.1) and result["verdict"] == "do it first"
    assert any("--replay-limit" in caveat for caveat in result["caveats"])


def test_drafted_pairs_are_close_and_unlabelled(run, tmp_path):
    arguments = "calibrate", EXAMPLES / "history.csv", "--draft", tmp_path / "pairs.csv", "--count", 30
    assert run(*arguments, "--json")["pairs"] == 30
    with (tmp_path / "pairs.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert all(row["a"] != row["b"] and not row["same"] and "#" not in row["a"] + row["b"] for row in rows)
    assert "may hold labels" in run(*arguments, status=1).stderr
