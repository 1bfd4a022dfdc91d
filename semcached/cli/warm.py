import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from semcached.cli.common import connect, json_option, profile_option, say, say_json, version_option, with_config
from semcached.cli.options import FILE, Seconds, check_outputs, say_remarks, with_model, with_source
from semcached.config import Config

if TYPE_CHECKING:
    from semcached.jobs.draft import Draft
    from semcached.jobs.files import Source
    from semcached.jobs.generate import Model
    from semcached.jobs.warm import Summary


@click.command("warm")
@with_config
@with_source("FILE")
@profile_option
@version_option
@click.option("--ttl", type=Seconds(), help="How long entries live.  [default: 30d if written, 1d if generated]")
@click.option("--source", "sources", multiple=True, help="A document that the answers come from, for `flush`.")
@click.option("--origin", help="The name that ties entries to this file.  [default: its full path]")
@click.option("--withdraw/--keep", default=True, help="What to do with entries that the file no longer has.")
@with_model
@click.option(
    "--renew-within", type=Seconds(zero=True), help="Generate anew what expires this soon.  [default: half the TTL]"
)
@click.option("--phrasings", type=click.IntRange(0, 20), default=0, help="Have the model reword each question.")
@click.option("--draft", type=FILE, help="Store nothing; write the generated answers to this CSV file for review.")
@click.option("--strict", is_flag=True, help="Exit with 1 if any line is refused, not only if one fails.")
@json_option
def warm_command(
    *,
    config: Config,
    source: "Source",
    model: "Model",
    sources: tuple[str, ...],
    origin: str | None,
    draft: Path | None,
    strict: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    """Fill the cache from a file of questions.

    FILE holds one question a line, or blocks of `Q:` lines and an `A:`, or is CSV, TSV or JSON Lines with
    `question` and `answer` columns. Written answers are stored as reviewed. A model answers the other
    questions, unless they already hit. Warming the file again renews, replaces and withdraws entries to
    match it.

    \b
    Examples:
      semcached warm faqs.txt
      semcached warm questions.txt --upstream http://127.0.0.1:11434 --model llama3.2
      semcached warm questions.txt --command ./answer.sh --draft answers.csv
    """
    from semcached.jobs.draft import write_draft
    from semcached.jobs.faq import normal_form, read_items
    from semcached.jobs.warm import Target, warm

    check_outputs(source.path, draft)
    items, document = read_items(source, fields["profile"])
    path = os.fsencode(os.path.abspath(source.path)).decode(errors="replace")  # noqa: PTH100  # a link may be repointed
    target = Target(origin=origin or path, sources=[Path(path).name, *sources], **fields)
    result: Draft | Summary
    if draft:
        form = normal_form(config.settings(target.profile))
        result = write_draft(
            draft, items, document, form, model.within(target.profile, target.kb_version), target.phrasings
        )
        done, headline = result.written, f"Wrote {result.written:,} answers to {draft}; edit it, then warm it"
    else:
        with connect(config) as client:
            result = warm(client, items, document, target, model)
        done, headline = result.stored, describe(result)

    if as_json:
        say_json(result)
    else:
        say(headline)
        say_outcome(result)
    if result.failed or (result.refused and (strict or not (done or result.skipped))):
        raise SystemExit(1)


def describe(summary: "Summary") -> str:
    changes = f"{summary.new:,} new, {summary.renewed:,} renewed, {summary.replaced:,} replaced"
    generated = f"; {summary.generated:,} generated" if summary.generated else ""
    phrasings = f" and {summary.phrasings:,} further phrasings" if summary.phrasings else ""
    return (
        f"Stored {summary.stored:,} entries ({changes}{generated}){phrasings} "
        f"in profile {summary.profile}, kb_version {summary.kb_version}; withdrew {summary.withdrawn:,}"
    )


def say_outcome(result: "Draft | Summary") -> None:
    say(f"Skipped {len(result.skipped):,}, refused {len(result.refused):,}, failed {len(result.failed):,}")
    for kind in ("skipped", "refused", "failed"):
        say_remarks(kind, getattr(result, kind))
    say_remarks("note", result.notes)
    for warning in getattr(result, "warnings", ()):
        say(f"Warning: {warning}")
