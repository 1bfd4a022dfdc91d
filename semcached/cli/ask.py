from pathlib import Path

import click
import msgspec

from semcached.cli.common import connect, json_option, profile_option, say, say_json, version_option, with_config
from semcached.config import Config
from semcached.errors import InvalidError
from semcached.records import Context, chat_binding

HEADINGS = {"exact": "Exact hit", "semantic": "Semantic hit", "miss": "Miss", "bypass": "Never cached"}


@click.command("ask")
@click.argument("question")
@profile_option
@version_option
@click.option("--context", metavar="JSON", help="The lookup's context.")
@click.option("--model", help="Ask for entries that were warmed with this --model.")
@click.option("--system-file", type=click.Path(path_type=Path), help="Ask for entries warmed with this --system-file.")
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
    fields = {"profile": profile, "kb_version": kb_version, "context": _context(context, model, system_file)}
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


def _context(text: str | None, model: str | None, system_file: Path | None) -> Context | None:
    if model and not text:
        return chat_binding(model, system_file.read_text("utf-8-sig") if system_file else "")
    if model or system_file:
        raise InvalidError("give --context, or --model with or without --system-file")
    try:
        return msgspec.json.decode(text, type=Context) if text else None
    except msgspec.DecodeError as error:
        raise InvalidError(f"--context takes a JSON object: {error}") from error
