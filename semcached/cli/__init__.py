"""Thin commands: each parses, calls and prints."""

import os
from importlib import import_module
from typing import Any

import click

from semcached.errors import SemcachedError

# Each command's module loads only when it runs, which keeps `ask` and `stats` quick to start.
COMMANDS = {
    "serve": "serve",
    "warm": "warm",
    "ask": "ask",
    "stats": "stats",
    "flush": "flush",
    "list": "entries",
    "show": "entries",
    "export": "entries",
    "import": "entries",
    "switch": "switch",
    "estimate": "estimate",
    "calibrate": "calibrate",
    "review": "review",
    "check": "check",
    "model": "model",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name]}"), f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from semcached.cli.common import plain

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except click.UsageError as error:
            error.ctx = None  # one line, without the usage block
            raise
        except (SemcachedError, OSError) as error:
            raise click.ClickException(plain(str(error))) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="semcached")
def main() -> None:
    """A semantic cache for LLM answers.

    \b
    Example:
      semcached warm faqs.txt
      semcached ask "How long does delivery take?"
    """
    # The verifier's matrices are tiny, and BLAS threads spinning on them would take cores from the encoder.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
