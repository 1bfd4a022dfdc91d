import os
import pickle
import random
import sqlite3
from contextlib import closing

from tests.support import wait_for

QUESTION, PARAPHRASE, ANSWER = "How do I reset my password?", "Hi, how do I reset my password?", "Use the emailed link."


def edit(daemon, statement, *values):
    with closing(sqlite3.connect(daemon.data_dir / "entries/cache.db")) as database, database:
        database.execute(statement, values)


def test_a_truncated_damaged_missing_or_stale_index_is_rebuilt(daemon):
    client, folder, files = daemon.start("audit_rate = 0").client, daemon.data_dir / "indexes", {}
    for profile in ("truncated", "damaged", "missing", "stale"):
        client.store("How do I close my account?", "Write to us.", profile=profile, sources=["old"])
        client.settle()
        (files[profile],) = wait_for(lambda: set(folder.glob("*.usearch")) - set(files.values()))
    old = files["stale"].read_bytes()
    for profile in files:
        client.store(QUESTION, ANSWER, profile=profile)
    client.flush(source="old")
    client.settle()
    daemon.stop()
    files["stale"].write_bytes(old)
    files["missing"].unlink()
    os.truncate(files["truncated"], 300)
    with files["damaged"].open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(random.Random(0).randbytes(64))
    daemon.start()
    for profile in files:
        assert client.lookup(PARAPHRASE, profile=profile).answer == ANSWER
        assert not client.lookup("Hi, how do I close my account?", profile=profile).hit
    daemon.assert_consistent()


def test_a_damaged_database_is_set_aside_whole(daemon):
    daemon.start("semantic = false").client.store(QUESTION, ANSWER)
    daemon.stop()
    rubbish = random.Random(0).randbytes(20_000)
    (daemon.data_dir / "entries/cache.db").write_bytes(rubbish)
    client = daemon.start().client
    assert [path.read_bytes() for path in daemon.data_dir.glob("entries.damaged-*/cache.db")] == [rubbish]
    assert not client.lookup(QUESTION).hit
    assert client.store(QUESTION, ANSWER).stored
    daemon.assert_consistent()


def test_damage_found_while_running_is_set_aside_too(daemon):
    client = daemon.start("audit_rate = 0").client
    for number in range(20):
        client.store(f"What does error {number} mean?", "A jam. " * 200)
    client.settle()
    daemon.stop()
    path = daemon.data_dir / "entries/cache.db"
    stored = path.read_bytes()
    page = stored.index(b"What does error 7 mean") // 4096 * 4096
    path.write_bytes(stored[:page] + b"\xff" * 4096 + stored[page + 4096 :])
    daemon.start()
    assert client.lookup("What does error 7 mean?").code == "store_error"
    wait_for(lambda: list(daemon.data_dir.glob("entries.damaged-*")))
    assert client.store(QUESTION, ANSWER).stored
    wait_for(lambda: client.lookup(PARAPHRASE).hit)
    daemon.assert_consistent()


def test_a_flipped_bit_or_a_pickle_is_a_miss_that_check_finds_and_repairs(daemon):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(daemon.folder / "unpickled"),)

    client = daemon.start("semantic = false").client
    client.store(QUESTION, ANSWER)
    pickled = client.store("Is it free?", "Yes.")
    daemon.stop()
    edit(daemon, "UPDATE Cache SET mode = 4, value = ? WHERE key = ?", pickle.dumps(Planted()), int(pickled.id, 16))
    path = daemon.data_dir / "entries/cache.db"
    path.write_bytes(path.read_bytes().replace(b"emailed", b"Emailed"))
    daemon.start()
    assert not client.lookup(QUESTION).hit
    assert not client.lookup("Is it free?").hit
    found = daemon.cli("check", check=False)
    assert (found.returncode, found.stdout.count("is damaged")) == (1, 2)
    daemon.cli("check", "--repair")
    daemon.assert_consistent()
    assert not (daemon.folder / "unpickled").exists()
