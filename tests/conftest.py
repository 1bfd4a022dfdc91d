import os
import shutil
import tempfile
from pathlib import Path

import pytest

from semcached.config import load_config
from semcached.encoder.embed import Encoder
from tests.support import Daemon

MODEL_DIR = load_config().model_dir


@pytest.fixture(scope="session", autouse=True)
def private_home():
    """Keeps the tests away from the user's own store and settings. Only the models are shared."""
    with tempfile.TemporaryDirectory(prefix="sc-") as home, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SEMCACHED_")]:
            patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", home)
        patch.setenv("SEMCACHED_DATA_DIR", f"{home}/data")
        patch.setenv("SEMCACHED_MODEL_DIR", str(MODEL_DIR))
        yield


@pytest.fixture(scope="session")
def encoder():
    return Encoder.load("multilingual", MODEL_DIR)


@pytest.fixture
def folder():
    """A temporary folder whose path is short enough for a socket."""
    path = Path(tempfile.mkdtemp(prefix="sc-"))
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def daemon(folder):
    """A daemon of this test's own, not yet started. Its `cli` works either way."""
    with Daemon(folder) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def shared(encoder):
    """One running daemon, with audits off, for all tests that keep to a `profile` of their own."""
    with tempfile.TemporaryDirectory(prefix="sc-") as path, Daemon(Path(path)) as daemon:
        yield daemon.start("audit_rate = 0")


@pytest.fixture
def profile():
    return os.urandom(6).hex()
