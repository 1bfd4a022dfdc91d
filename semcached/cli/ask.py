from pathlib import Path

import click

from semcached.cli.common import connect, json_option, profile_option, say, say_json, version_option, with_config
from semcached.cli.options import FILE, bound_context, system_prompt
from semcached.config import Config

HEADINGS = {"exact": "Exact hit", "semantic": "Semantic hit", "miss": "Miss", "bypass": "Never cached"}


@click.command("ask")
@click.argument("question")
@profile_option
@version_option
@click.option("--context", metavar="JSON", help="The lookup's context.")
@click.option("--model", help="Ask for entries that were warmed with this --model.")
@click.option("--system-file", type=FILE, help="Ask for entries warmed with this --system-file.")
@json_option
@with_config
def ask_command(
    config: Config,
    question: str,
    profile: str,
    kb_version: str | None,
    context: str | None,
    model: str | None,
    system_file: Path | None,
    as_json: bool,
) -> None:
    """Look a question up, and say why it hit or missed. It does not count as traffic.

    \b
    Example:
      semcached ask "Oi, posso cancelar depois de 30 dias?"
    """
    bound = bound_context(context, model, system_prompt(system_file, model))
    fields = {"profile": profile, "kb_version": kb_version, "context": bound}
    with connect(config) as client:
        reply = client.lookup(question, probe=True, **fields)
        if reply.code == "model_loading":
            client.settle(fully=False)
            reply = client.lookup(question, probe=True, **fields)
    if as_json:
        return say_json(reply)
    say(f"{HEADINGS[reply.status]} ({reply.reason})")
    if reply.answer is not None:
        say(reply.answer)
    return None
