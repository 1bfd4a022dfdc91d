from typing import TYPE_CHECKING

import click

from semcached.cli.common import connect, json_option, profile_option, say, say_json, with_config
from semcached.cli.options import MOST_REMARKS, with_model
from semcached.config import Config
from semcached.records import Context
from semcached.report.blocks import one_line

if TYPE_CHECKING:
    from semcached.jobs.generate import Model
    from semcached.jobs.switch import Reviewed


@click.command("switch")
@with_config
@click.argument("kb_version")
@profile_option
@click.option("--top", type=click.IntRange(0), default=200, show_default=True, help="Most asked questions to answer.")
@click.option(
    "--reviewed",
    type=click.Choice(["carry", "drop"]),
    help="What to do with reviewed entries that the new version lacks.  [default: stop]",
)
@click.option("--keep-old", is_flag=True, help="Keep the old version's entries, to be able to switch back.")
@with_model
@json_option
def switch_command(
    *,
    config: Config,
    kb_version: str,
    profile: str,
    top: int,
    reviewed: "Reviewed | None",
    keep_old: bool,
    model: "Model",
    context: Context | None,
    as_json: bool,
) -> None:
    """Move a profile to a new knowledge-base version.

    Has the model answer the current version's most asked questions into KB_VERSION, makes that the current
    version, then drops the old one. Nothing is switched if an answer fails; run it again to resume.

    \b
    Example:
      semcached warm faqs.txt --kb-version v2
      semcached switch v2 --command ./answer.sh
    """
    from semcached.jobs.switch import switch
    from semcached.jobs.warm import Target

    target = Target(profile=profile, kb_version=kb_version, context=context, origin="switch", withdraw=False)
    with connect(config) as client:
        result = switch(client, target, model, top=top, reviewed=reviewed, keep_old=keep_old)
    if as_json:
        say_json(result)
        return
    if warmed := result.warmed:
        others = f"{len(warmed.skipped):,} already hit, {len(warmed.refused):,} refused"
        say(f"Generated {warmed.generated:,} answers; {others}")
        for warning in warmed.warnings:
            say(f"Warning: {warning}")
    if result.carried:
        say(f"Carried over {result.carried:,} reviewed entries")
    if result.left_behind:
        say(f"{len(result.left_behind):,} reviewed entries are not in {result.new}:")
        for question in result.left_behind[:MOST_REMARKS]:
            say(f"  {one_line(question, 100)}")
    old = f"kept {result.old}" if keep_old else f"removed the {result.removed:,} entries of {result.old}"
    say(f"Profile {profile} now uses {result.new}; {old}")
