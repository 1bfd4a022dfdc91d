from pathlib import Path
from typing import TYPE_CHECKING

import click

from semcached.cli.common import connect, json_option, profile_option, say, say_json, with_config
from semcached.cli.options import FILE, check_outputs, html_option, present, say_remarks, with_source
from semcached.config import Config
from semcached.errors import InvalidError
from semcached.records import Calibration

if TYPE_CHECKING:
    from semcached.jobs.files import Source


@click.command("calibrate")
@with_config
@with_source("PAIRS")
@profile_option
@click.option(
    "--target",
    type=click.FloatRange(0, 0.5, min_open=True),
    help="The share of hits that may be wrong.  [default: the configured max_wrong_rate]",
)
@click.option("--apply", is_flag=True, help="Put the recommended settings in force for the profile.")
@click.option("--draft", type=FILE, help="Read a history in place of PAIRS, and write pairs to label to this CSV file.")
@click.option("--count", type=click.IntRange(1), default=300, show_default=True, help="How many pairs to draft.")
@html_option
@json_option
def calibrate_command(
    *,
    config: Config,
    source: "Source",
    profile: str,
    target: float | None,
    apply: bool,
    draft: Path | None,
    count: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Choose a profile's settings from labelled pairs.

    PAIRS is CSV or JSON Lines with two questions, `a` and `b`, and `same`: yes if one answer serves both.
    Applying a calibration is also how an encoder that is not built in earns normal matching.

    \b
    Examples:
      semcached calibrate history.csv --draft pairs.csv
      semcached calibrate pairs.csv --apply
    """
    import asyncio

    from semcached.jobs.calibrate import calibrate, try_pairs
    from semcached.jobs.faq import settings_of
    from semcached.jobs.pairs import read_pairs
    from semcached.report.calibrate import calibration_report

    check_outputs(source.path, draft, html)
    if draft:
        _draft(config, source, profile, draft, count, as_json)
        return
    pairs, document = read_pairs(source)
    with connect(config) as client:
        settings, encoder = settings_of(client.profile(profile)), client.stats().encoder
    result = calibrate(
        asyncio.run(try_pairs(config, encoder, settings, pairs)),
        document,
        profile=profile,
        encoder=encoder,
        current=Calibration(max_wrong_rate=settings.max_wrong_rate, min_similarity=settings.min_similarity),
        target=target or config.settings(profile).max_wrong_rate,
    )
    if apply and result.recommended:
        with connect(config) as client:
            client.profile(profile, calibration=result.recommended.setting)
        result.applied = True
    present(calibration_report(result, source.path.name), result, as_json=as_json, html=html)
    if not as_json:
        say_remarks("not read", result.unread)
        say_remarks("note", result.notes)
    if apply and not result.applied:
        raise InvalidError("nothing was applied, as there is no recommendation")


def _draft(config: Config, source: "Source", profile: str, path: Path, count: int, as_json: bool) -> None:
    from semcached.jobs.history import read_history
    from semcached.jobs.pairs import draft_pairs

    history, document = read_history(source, profile)
    written = draft_pairs(config, profile, history, path, count)
    if as_json:
        say_json({"file": str(path), "pairs": written, "unread": document.problems})
    else:
        say(f"Wrote {written:,} pairs to {path}; fill in `same` with yes or no, then calibrate with it")
        say_remarks("not read", document.problems)
