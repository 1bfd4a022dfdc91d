import tempfile
import threading
from pathlib import Path

import pytest

from tests.proxy.support import start_sidecar
from tests.proxy.upstream import FORMATS, Upstream
from tests.support import Daemon

USUAL = r"""
audit_rate = 0
[proxy]
model_check_interval = 0.2
credential_headers = ["X-Badge"]
ignored_fields = ["trace"]
[profiles]
audited = {audit_rate = 1}
judged = {judge = true, max_wrong_rate = 0}
off = {enabled = false}
open = {share_across_credentials = true, share_across_users = true}
rag = {question_pattern = 'Question: (.*)$'}
"""
TIGHT = """
semantic = false
[proxy]
max_generations = 2
max_queued = 3
max_body = 100_000
client_timeout = 1
open_routes = ["/api/pull"]
allowed_hosts = ["cache.example"]
check_credentials = false
"""


@pytest.fixture(scope="package")
def stand_in():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(stand_in):
    stand_in.reset()
    return stand_in


def running(stand_in, config, settle):
    with tempfile.TemporaryDirectory(prefix="sc-") as path, Daemon(Path(path)) as daemon:
        yield start_sidecar(daemon, stand_in.url, config, settle=settle)
        assert daemon.stop() == 0
        assert "Traceback" not in daemon.log.read_text(), daemon.log.read_text()


@pytest.fixture(scope="package")
def usual(stand_in):
    yield from running(stand_in, USUAL, settle=True)


@pytest.fixture(scope="package")
def limited(stand_in):
    yield from running(stand_in, TIGHT, settle=False)


@pytest.fixture
def proxy(usual, upstream):
    """The shared sidecar, under a profile of this test's own."""
    return usual.fresh()


@pytest.fixture
def tight(limited, upstream):
    """A shared sidecar with low limits and no semantic layer."""
    return limited.fresh()


@pytest.fixture
def gate():
    opened = threading.Event()
    yield opened
    opened.set()


@pytest.fixture(params=FORMATS)
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
