from pathlib import Path
from typing import TYPE_CHECKING

import click

from semcached.cli.common import json_option, profile_option, with_config
from semcached.cli.options import FILE, check_outputs, html_option, present, say_remarks, with_source
from semcached.config import Config

if TYPE_CHECKING:
    from semcached.jobs.files import Source


@click.command("estimate")
@with_config
@with_source("HISTORY")
@profile_option
@click.option("--most-asked", type=FILE, help="Write the most asked questions to this file, for `warm`.")
@click.option("--top", type=click.IntRange(1), default=100, show_default=True, help="How many of them.")
@click.option(
    "--replay-limit",
    type=click.IntRange(1),
    default=10_000,
    show_default=True,
    help="New questions to replay in full; later ones are sampled.",
)
@html_option
@json_option
def estimate_command(
    *,
    config: Config,
    source: "Source",
    profile: str,
    most_asked: Path | None,
    top: int,
    replay_limit: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Tell from past questions whether a cache will pay.

    HISTORY is plain text, CSV or JSON Lines, with questions or whole chat requests. Logged answers and times
    make the estimate closer. It is replayed through the real engine; the store is not touched.

    \b
    Example:
      semcached estimate history.csv --most-asked top.txt --html estimate.html
    """
    import asyncio

    from semcached.jobs.estimate import estimate, write_most_asked
    from semcached.jobs.history import read_history
    from semcached.report.estimate import estimate_report

    check_outputs(source.path, most_asked, html)
    history, document = read_history(source, profile)
    result = asyncio.run(estimate(config, history, document, replay_limit=replay_limit, top=top))
    if most_asked:
        count = write_most_asked(most_asked, result.most_asked)
        click.echo(f"Wrote {count:,} of the {len(result.most_asked):,} most asked questions to {most_asked}", err=True)
    present(estimate_report(result, source.path.name), result, as_json=as_json, html=html)
    if not as_json:
        say_remarks("not read", result.unread)
        say_remarks("note", result.notes)
