"""Run `python -m tests.jobs.test_docs` to write docs/cli.md again."""

import json
import re
import shlex

import click

from semcached.cli import main
from tests.jobs.conftest import EXAMPLES

DOCS = EXAMPLES.parent / "docs"
INTRODUCTION = """# Commands

Generated from the commands' own help by `python -m tests.jobs.test_docs`.

A command that needs the cache uses the running daemon or, without one, opens the store itself, and says which on
standard error. A failure is one line, with exit status 1, or 2 for a mistake in the command line.
"""


def commands(command=main, name="semcached", parent=None):
    context = click.Context(command, parent, name, terminal_width=110, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), child, context)


def reference():
    sections = (f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```\n" for context in commands())
    return INTRODUCTION + "".join(sections)


def test_the_command_reference_is_current():
    assert (DOCS / "cli.md").read_text("utf-8") == reference(), __doc__


def test_every_command_has_an_example():
    assert [context.command_path for context in commands() if "Example" not in context.get_help()] == []


def test_the_operators_walk_through(daemon, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    daemon.start()
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "operating.md").read_text("utf-8"), re.DOTALL)
    output = "".join(daemon.cli(*shlex.split(line)[1:], cwd=tmp_path).stdout for line in "".join(blocks).splitlines())

    for expected in ("do it first", "Applied to the profile", "Você pode cancelar", "3 generated", "Carried over 3"):
        assert expected in output
    assert all("<svg" in (tmp_path / f"{name}.html").read_text("utf-8") for name in ("estimate", "calibration"))
    assert daemon.client.profile().versions == {"v2": 32}
    assert json.loads(daemon.cli("ask", "--json", "Do you sell gift cards?").stdout)["reviewed"]


if __name__ == "__main__":
    (DOCS / "cli.md").write_text(reference(), "utf-8")
