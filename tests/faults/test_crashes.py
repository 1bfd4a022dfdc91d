"""`kill -9` at random moments. KILL_ROUNDS=200 runs the full trial."""

import os
import random
import signal
import sys
import threading
import time

from semcached.errors import UnavailableError

ROUNDS = int(os.environ.get("KILL_ROUNDS", "4"))
PROFILES = ("a", "b", "c")
# The real daemon, saving its indexes after every change, and the larger ones from a child process.
ALWAYS_SAVING = [
    sys.executable,
    "-c",
    "from semcached.store import index, shards; shards.SAVE_DELAY = -60; index.LARGEST_INLINE_SAVE = 20\n"
    "from semcached.cli import main; main()",
]


def write_until_killed(client, chance, possible):
    """`possible` keeps the answers that each question may now have: two while a write is unacknowledged."""
    while True:
        profile, number = chance.choice(PROFILES), chance.randrange(60)
        roll = chance.random()
        if roll < 0.97:
            answer = f"Answer {chance.getrandbits(40):x}."
            changes = {(profile, number): answer}
        else:
            by = {"profile": profile} if roll < 0.975 else {"profile": profile, "source": f"doc{number % 5}"}
            changes = {
                key: None for key in possible if key[0] == profile and (len(by) == 1 or key[1] % 5 == number % 5)
            }
        for key, outcome in changes.items():
            possible.setdefault(key, {None}).add(outcome)
        try:
            if roll < 0.97:
                sources = [f"doc{number % 5}"]
                assert client.store(question(number), answer, profile=profile, sources=sources, reviewed=True).stored
            else:
                client.flush(**by)
        except UnavailableError:
            return
        possible |= {key: {outcome} for key, outcome in changes.items()}
        time.sleep(chance.random() * 0.004)  # room for the background to index and save


def question(number):
    return f"What does error {number} mean?"


def test_kill_9_loses_no_acknowledged_write_and_revives_nothing_flushed(daemon):
    chance, possible = random.Random(1), {}
    client = daemon.start("log_requests = false", command=ALWAYS_SAVING).client
    for _ in range(ROUNDS):
        threading.Timer(chance.uniform(0.05, 0.8), daemon.process.kill).start()
        write_until_killed(client, chance, possible)
        assert daemon.process.wait() == -signal.SIGKILL
        daemon.start(command=ALWAYS_SAVING)
        for (profile, number), answers in possible.items():
            if answers == {None} and chance.random() < 0.7:
                continue  # a miss costs an embedding, so the listing below checks most of them
            answer = client.lookup(question(number), profile=profile, probe=True).answer
            assert answer in answers
            possible[profile, number] = {answer}
        stored = {(entry.profile, entry.question): entry.answer for entry in client.entries()}
        assert stored == {(key[0], question(key[1])): answer for key, (answer,) in possible.items() if answer}
        daemon.assert_consistent()


def test_sigterm_saves_the_indexes_and_removes_the_socket(daemon):
    daemon.start().client.store(question(1), "A paper jam.")
    daemon.client.settle()
    assert daemon.stop() == 0
    assert list((daemon.data_dir / "indexes").glob("*.usearch"))
    assert not daemon.socket.exists()
    daemon.cli("flush", "--all", "--yes")
    assert not list((daemon.data_dir / "indexes").iterdir())


def test_a_second_daemon_is_refused_and_the_first_goes_on(daemon):
    daemon.start("semantic = false").client.store(question(1), "A paper jam.")
    for elsewhere in (("--socket", daemon.folder / "other.sock"), ("--data-dir", daemon.folder / "other")):
        second = daemon.cli("serve", *elsewhere, check=False)
        assert second.returncode == 1
        assert "already" in second.stderr
    daemon.client.close()
    assert daemon.client.lookup(question(1)).hit
    daemon.assert_consistent()
