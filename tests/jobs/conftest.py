import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from semcached.cli import main
from tests.proxy.upstream import Upstream

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def run(shared):
    """Runs a command in this process against the shared daemon. With `--json`, returns what it printed, parsed."""

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, shared.env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments and result.stdout else result

    return run


@pytest.fixture
def warm(run, profile):
    return lambda *arguments, **options: run("warm", *arguments, "--profile", profile, "--json", **options)


@pytest.fixture
def ask(shared, profile):
    return lambda question, **scope: shared.client.lookup(question, profile=profile, **scope).answer


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


def lines(remarks):
    return [remark["line"] for remark in remarks]
