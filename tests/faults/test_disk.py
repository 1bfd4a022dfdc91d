import resource
import signal
import subprocess
from contextlib import suppress

import pytest

from semcached.errors import UnavailableError
from tests.support import wait_for

QUESTION, PARAPHRASE, ANSWER = "How do I reset my password?", "Hi, how do I reset my password?", "Use the link."


@pytest.fixture
def small_disk(daemon):
    daemon.data_dir.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", daemon.data_dir], check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    yield daemon.data_dir
    subprocess.run(["umount", "--lazy", daemon.data_dir], check=True)


def start_with_an_entry(daemon):
    daemon.start("audit_rate = 0").client.store(QUESTION, ANSWER)
    daemon.client.settle()
    return daemon.client


def can_store(client):
    with suppress(UnavailableError):
        return client.store("Is it free?", "Yes.").stored
    return False


def assert_hits_continue(client):
    assert [client.lookup(question).answer for question in (QUESTION, PARAPHRASE)] == [ANSWER, ANSWER]
    assert not can_store(client)
    assert client.stats().entries == 1


def test_hits_continue_while_every_write_fails(daemon):
    client = start_with_an_entry(daemon)
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    assert_hits_continue(client)
    with pytest.raises(UnavailableError):
        client.flush(all=True)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, before)
    assert can_store(client)
    daemon.assert_consistent()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_hits_continue_on_a_full_disk_across_a_restart(daemon, small_disk, how):
    def fill():
        with suppress(OSError), (small_disk / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(2**16))

    client = start_with_an_entry(daemon)
    fill()
    assert_hits_continue(client)
    daemon.stop(how)
    fill()
    assert_hits_continue(daemon.start().client)
    (small_disk / "filler").unlink()
    wait_for(lambda: can_store(client))
    daemon.assert_consistent()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_hits_continue_on_a_read_only_disk(daemon, small_disk, how):
    client = start_with_an_entry(daemon)
    daemon.stop(how)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert_hits_continue(daemon.start().client)
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    wait_for(lambda: can_store(client))
    daemon.assert_consistent()
