import csv
import json
import os
import pty
import random
import signal
import subprocess
import termios
import threading
import urllib.request

import pytest

from semcached.records import chat_binding
from tests.jobs.conftest import EXAMPLES, lines
from tests.proxy.upstream import free_port
from tests.support import SEMCACHED, wait_for

PAY, RETURN, GIFT = "How can I pay?", "How do I return an item?", "Do you sell gift cards?"
FAQ = f"Q: {PAY}\nA: By card.\n\nQ: {RETURN}\nA: By post.\n"


def test_the_example_is_served_with_no_daemon(daemon):
    assert "Stored 29 entries" in daemon.cli("warm", EXAMPLES / "faqs.txt").stdout
    reply = json.loads(daemon.cli("ask", "--json", "Oi, posso cancelar depois de 30 dias?").stdout)
    assert reply["status"] == "semantic" and reply["reviewed"]


def test_a_rerun_renews_replaces_and_withdraws(write, warm, ask, shared, profile):
    shared.client.store("Is there a shop?", "Only online.", profile=profile, reviewed=True)
    assert warm(write("f.txt", f"{FAQ}Q: {GIFT}\nA: We do."))["new"] == 3
    summary = warm(write("f.txt", FAQ.replace("post", "courier")))
    assert [summary[change] for change in ("new", "renewed", "replaced", "withdrawn")] == [0, 1, 1, 1]
    assert [ask(PAY), ask(RETURN), ask(GIFT), ask("Is there a shop?")] == [
        "By card.",
        "By courier.",
        None,
        "Only online.",
    ]
    assert shared.client.flush(profile=profile, source="f.txt") == 2


def test_after_any_edits_the_cache_matches_the_file(write, warm, shared, profile):
    chance = random.Random(0)
    for _ in range(8):
        wanted = {f"What is plan {n}?": chance.choice(["Cheap.", "Dear."]) for n in chance.sample(range(8), 4)}
        warm(write("f.txt", "".join(f"Q: {question}\nA: {answer}\n" for question, answer in wanted.items())))
        assert {entry.question: entry.answer for entry in shared.client.entries(profile=profile)} == wanted


@pytest.mark.parametrize(
    "content", ["", "question,answer\n", "question,answer\nWhy?,One, two\nWhen?,Soon", 'question,answer\nWhy?,"Cut sho']
)
def test_a_misread_or_empty_file_withdraws_nothing(write, warm, ask, content):
    warm(write("f.csv", f"question,answer\n{PAY},By card.\n"))
    warm(write("f.csv", content), status=1)
    assert ask(PAY) == "By card."


def test_a_file_that_lost_its_answer_column_withdraws_nothing(write, warm, ask):
    warm(write("f.csv", f"question,answer\n{PAY},By card.\n"))
    summary = warm(write("f.csv", f"question,anwser\n{PAY},By card.\n"), "--command", "echo Somehow.")
    assert ask(PAY) == "By card." and "kept 1" in summary["notes"][0]["text"]


def test_keep_and_origin(write, warm, ask):
    warm(write("old.txt", FAQ), "--origin", "faq")
    moved = write("new.txt", f"Q: {GIFT}\nA: We do.")
    assert warm(moved, "--origin", "faq", "--keep")["withdrawn"] == 0
    assert warm(moved, "--origin", "faq")["withdrawn"] == 2


def test_one_question_with_two_answers_is_reported_and_not_served(write, warm, run, ask, profile):
    warm(write("f.txt", FAQ))
    path = write("f.txt", f"{FAQ}Q: how\xa0can  I pay\nA: In cash.\nQ: {RETURN}\nA: By post.")
    summary = warm(path)
    assert (lines(summary["refused"]), lines(summary["skipped"])) == ([1, 6], [8])
    assert ask(PAY) is None
    assert "different answers on lines 1, 6" in run("warm", path, "--profile", profile, "--strict", status=1).stdout


def test_a_changed_answer_is_withdrawn_under_its_other_bindings(write, warm, ask):
    warm(write("f.txt", FAQ), "--model", "m", "--system-file", write("system.txt", "Be brief.\r\n", "utf-16"))
    warm(write("f.txt", FAQ.replace("post", "courier")))
    bound = chat_binding("m", "Be brief.")
    assert [ask(PAY, context=bound), ask(RETURN, context=bound), ask(RETURN)] == ["By card.", None, "By courier."]


def test_more_than_one_request_can_hold(write, daemon):
    daemon.start("semantic = false")
    rows = [{"question": f"What is plan {n}?", "answer": "long " * (200_000 if n < 18 else 1)} for n in range(1100)]
    summary = daemon.cli("warm", write("f.jsonl", "\n".join(map(json.dumps, rows))), "--json").stdout
    assert json.loads(summary)["stored"] == 1100


def test_a_file_larger_than_the_cache_is_pointed_out(write, daemon):
    daemon.config.write_text("semantic = false\nsize_limit = 1048576")
    path = write("f.txt", "".join(f"Q: What is plan {n}?\nA: {'Long. ' * 500}\n" for n in range(600)))
    assert "raise size_limit" in daemon.cli("warm", path, check=False).stdout


def test_without_an_encoder_entries_are_stored_and_the_run_fails(write, daemon):
    daemon.config.write_text(f'model = "{daemon.folder}"')
    result = daemon.cli("warm", write("f.txt", FAQ), check=False)
    assert result.returncode and "Stored 2" in result.stdout and "only exact hits" in result.stdout


def test_bare_questions_need_a_model(write, warm, run):
    assert "--upstream or --command" in run("warm", write("f.txt", PAY), status=1).stderr
    summary = warm(write("f.txt", f"{FAQ}Q: {GIFT}"), status=1)
    assert (summary["stored"], lines(summary["failed"])) == (2, [6])


def test_generation_skips_what_hits_until_it_is_about_to_expire(write, warm, ask, upstream):
    arguments = write("f.txt", f"{PAY}\n{RETURN}\nWhere is order #12345678?"), "--upstream", f"{upstream.url}/v1/"
    first = warm(*arguments)
    assert (first["generated"], lines(first["refused"])) == (2, [3])
    assert upstream.generations()[0].body["model"] == "m:latest"
    answer = ask(PAY)
    assert lines(warm(*arguments)["skipped"]) == [1, 2] and upstream.count() == 2
    assert warm(*arguments, "--renew-within", "2d")["replaced"] == 2 and ask(PAY) != answer
    assert warm(write("f.txt", PAY), *arguments[1:])["withdrawn"] == 1


def test_answers_that_are_not_whole_are_not_stored(write, warm, shared, profile, upstream):
    upstream.plan(PAY, ending="length")
    upstream.plan(RETURN, status=500)
    upstream.plan(GIFT, text="I'm sorry, I don't know.")
    upstream.plan("Is there a shop?", silent=True)
    path = write("f.txt", f"{PAY}\n{RETURN}\n{GIFT}\nIs there a shop?")
    summary = warm(path, "--upstream", upstream.url, "--timeout", 2, status=1)
    assert (lines(summary["refused"]), lines(summary["failed"])) == ([1, 3], [2, 4])
    assert not list(shared.client.entries(profile=profile))


def test_concurrency_is_bounded_and_an_interrupted_run_resumes(write, warm, shared, profile, upstream):
    questions, gate = [f"What is plan {n}?" for n in range(10)], threading.Event()
    for question in questions[4:]:
        upstream.plan(question, gate=gate)
    arguments = [write("f.txt", "\n".join(questions)), "--upstream", upstream.url, "--concurrency", "3"]
    command = [*SEMCACHED, "warm", *arguments, "--profile", profile]
    with subprocess.Popen(command, env=shared.env, stderr=subprocess.PIPE) as process:
        wait_for(lambda: upstream.count() == 7)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert upstream.most_running == 3
    gate.set()
    summary = warm(*arguments)
    assert (lines(summary["skipped"]), summary["generated"]) == ([1, 2, 3, 4], 6)


def test_a_model_that_is_down_is_not_asked_everything(write, warm, upstream):
    upstream.keys = {"secret"}
    path = write("f.txt", "\n".join(f"What is plan {n}?" for n in range(30)))
    failed = warm(path, "--upstream", upstream.url, "--model", "m", status=1)["failed"]
    assert len(failed) == 30 and len(upstream.seen) < 12 and "API_KEY" in failed[0]["text"]


def test_a_command_gets_the_question_as_data(write, warm, ask, tmp_path):
    question = f"What do $(touch {tmp_path}/a), `touch {tmp_path}/b` and '; touch {tmp_path}/c; ' do?"
    seen = tmp_path / "seen"
    command = f'cat > {seen}; printf %s "$SEMCACHED_QUESTION" >> {seen}; echo They make files.'
    warm(write("f.txt", question), "--command", command)
    assert seen.read_text() == f"{question}\n{question}" and ask(question) == "They make files."
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.txt", "seen"]


@pytest.mark.parametrize(
    ("command", "cause"), [("echo Half; echo broke >&2; exit 3", "status 3: broke"), ("echo Half; sleep 99", "within")]
)
def test_a_command_that_fails_stores_nothing(write, warm, ask, command, cause):
    assert cause in warm(write("f.txt", PAY), "--command", command, "--timeout", 1, status=1)["failed"][0]["text"]
    assert ask(PAY) is None


def test_phrasings_must_pass_the_vetoes_and_go_with_their_answer(write, warm, shared, profile):
    question, good = "Can I cancel after 30 days?", "Is it possible to cancel after 30 days?"
    command = (
        f"printf 'Here you are:\\n1. {good}\\n2. Can I cancel after 60 days?\\n3. Can I not cancel after 30 days?'"
    )
    arguments = write("f.txt", f"Q: {question}\nA: Yes."), "--command", command, "--phrasings", 3
    assert [warm(*arguments)["phrasings"] for _ in range(2)] == [1, 0]
    assert {entry.question: entry.reviewed for entry in shared.client.entries(profile=profile)} == {
        question: True,
        good: False,
    }
    warm(write("f.txt", f"Q: {question}\nA: No."))
    assert [entry.answer for entry in shared.client.entries(profile=profile)] == ["No."]


def test_a_draft_is_served_only_once_it_is_warmed_back(write, warm, ask, upstream, tmp_path, shared, profile):
    draft, formula = tmp_path / "draft.csv", '=SUM(A1:A2) adds them.\n- "Then" press Enter; voilà.'
    upstream.plan(PAY, text=formula)
    warm(write("f.txt", PAY), "--upstream", upstream.url, "--draft", draft)
    arguments = write("f.txt", f"{PAY}\n{RETURN}"), "--upstream", upstream.url, "--draft", draft
    assert warm(*arguments)["written"] == 1 and ask(PAY) is None

    with draft.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[1][1] == f"'{formula}"
    rows[2][1] = "By post."
    with draft.open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    warm(*arguments, status=1)
    assert warm(draft)["stored"] == 2
    assert [ask(PAY), ask(RETURN)] == [formula, "By post."]
    assert all(entry.reviewed for entry in shared.client.entries(profile=profile))


def test_warmed_entries_reach_the_application_through_the_proxy(write, daemon, upstream):
    address = f"127.0.0.1:{free_port()}"
    daemon.start(f'semantic = false\n[proxy]\nupstream = "{upstream.url}"\nlisten = "{address}"')
    upstream.plan(GIFT, text="Gift cards are sold online.")
    system = write("system.txt", "Be brief.\n")
    daemon.cli("warm", write("f.txt", f"{FAQ}Q: {GIFT}"), "--model", "m", "--system-file", system)
    assert upstream.generations(GIFT)[0].body["messages"][0] == {"role": "system", "content": "Be brief."}

    def chat(question):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        body = json.dumps({"model": "m", "messages": messages, "temperature": 0.3}).encode()
        request = urllib.request.Request(f"http://{address}/v1/chat/completions", body)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    assert [chat(PAY), chat(GIFT)] == ["By card.", "Gift cards are sold online."]
    assert upstream.count(GIFT) == 1


def test_a_terminal_gets_a_progress_bar(write, shared, profile):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([*SEMCACHED, "warm", write("f.txt", FAQ), "--profile", profile], env=shared.env, stderr=theirs)
    assert b"Storing: 100%" in os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--ttl", "nan"],
        ["--context", "[1]"],
        ["--system-file", "system.txt"],
        ["--encoding", "klingon"],
        ["--column", "colour=x"],
        ["--upstream", "127.0.0.1"],
        ["--command", "answer {}"],
        ["--command", "cat", "--draft", "f.txt"],
    ],
)
def test_a_mistake_is_one_line(write, shared, profile, arguments):
    result = shared.cli("warm", "f.txt", "--profile", profile, *arguments, check=False, cwd=write("f.txt", PAY).parent)
    assert result.returncode and result.stderr.splitlines()[-1].startswith("Error: ")
