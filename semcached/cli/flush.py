import click

from semcached.cli.common import connect, json_option, say, say_json, with_config
from semcached.config import Config
from semcached.errors import InvalidError


@click.command("flush")
@click.option("--profile", help="Entries of this profile.")
@click.option("--kb-version", help="Entries of this knowledge-base version.")
@click.option("--source", help="Entries whose answers came from this document.")
@click.option("--id", metavar="ID", help="This entry.")
@click.option("--all", "everything", is_flag=True, help="Everything. Asks first.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
@with_config
def flush_command(config: Config, everything: bool, yes: bool, as_json: bool, **conditions: str | None) -> None:
    """Remove the entries that meet every condition given.

    \b
    Examples:
      semcached flush --source returns-policy.md
      semcached flush --profile shop --kb-version 2026-12
      semcached flush --all
    """
    narrowed = any(value is not None for value in conditions.values())
    if everything and narrowed:
        raise InvalidError("--all cannot be combined with --profile, --kb-version, --source or --id")
    if not (everything or narrowed):
        raise InvalidError("say what to flush: --profile, --kb-version, --source, --id or --all")
    with connect(config) as client:
        if everything and not yes:
            click.confirm(f"Remove all {client.stats().entries:,} entries?", abort=True, err=True)
        removed = client.flush(all=everything, **conditions)
    if as_json:
        say_json({"removed": removed})
    else:
        say(f"Removed {removed:,} {'entry' if removed == 1 else 'entries'}.")
