import json
import shutil
import tarfile
from pathlib import Path

import pytest

from semcached.store.directory import FORMAT

SAVED = Path(__file__).parent / "saved"
CONFIG = "audit_rate = 0"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_written_in_each_format_opens_whole(daemon, version):
    with tarfile.open(SAVED / f"format-{version}.tar.xz") as archive:
        archive.extractall(daemon.data_dir, filter="data")
    client = daemon.start(CONFIG).client
    expected = json.loads((SAVED / f"format-{version}.json").read_text())
    for lookup in expected["lookups"]:
        reply = client.lookup(**lookup["request"], probe=True)
        assert (reply.status, reply.answer) == (lookup["status"], lookup["answer"]), lookup
    assert [json.loads(line) for line in daemon.cli("export").stdout.splitlines()] == expected["entries"]
    assert client.stats().lookups == expected["counted_lookups"]
    daemon.assert_consistent()


def test_a_newer_format_is_refused_untouched(daemon):
    daemon.start("semantic = false").client.store("Is it free?", "Yes.")
    daemon.stop()
    (daemon.data_dir / "FORMAT").write_text(f"{FORMAT + 1}\n")
    shutil.rmtree(daemon.data_dir / "indexes")

    def state():
        return {path: path.stat().st_mtime_ns for path in [daemon.data_dir, *daemon.data_dir.rglob("*")]}

    before = state()
    for command in (["serve"], ["flush", "--all", "--yes"]):
        assert "upgrade semcached" in daemon.cli(*command, check=False).stderr
    assert state() == before
