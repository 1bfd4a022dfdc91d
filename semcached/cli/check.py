from contextlib import suppress

import click

from semcached.cli.common import connect, json_option, say, say_json, with_config
from semcached.config import Config
from semcached.errors import InvalidError, ModelError
from semcached.records import CheckReply, CheckRequest


@click.command("check")
@click.option("--repair", is_flag=True, help="Remove damaged entries and rewrite the indexes.")
@json_option
@with_config
def check_command(config: Config, repair: bool, as_json: bool) -> None:
    """Check that entries, vectors and indexes are whole and agree. Exits with 1 if they do not.

    \b
    Example:
      semcached check --repair
    """
    with connect(config) as client:
        with suppress(ModelError):  # the entries can be checked without it
            client.settle(fully=False)
        reply = client.call("/v1/check", CheckRequest(repair=repair), CheckReply)
    if as_json:
        say_json(reply)
    else:
        say("\n".join(reply.problems) or f"All {reply.entries:,} entries are consistent.")
    if reply.problems and not reply.repaired:
        raise InvalidError("the store is not consistent; `semcached check --repair` mends it")
