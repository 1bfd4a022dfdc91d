import heapq
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import click

from semcached.cli.common import connect, json_option, plain, say, say_json, with_config
from semcached.cli.options import FILE, say_remarks
from semcached.config import Config
from semcached.errors import NotFoundError
from semcached.report.blocks import one_line


def selection(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--flagged", is_flag=True, default=None, help="Only reviewed answers that someone disliked."),
        click.option("--reviewed/--generated", default=None, help="Only entries of this kind."),
        click.option("--source", help="Only entries from this document or file name."),
        click.option("--kb-version", help="Only this knowledge-base version."),
        click.option("--profile", help="Only this profile."),
    ):
        command = option(command)
    return command


@click.command("list")
@with_config
@selection
@click.option("--search", metavar="TEXT", help="Only entries whose question or answer contains this.")
@click.option("--most-asked", is_flag=True, help="Put the entries with most hits first.")
@click.option("--limit", type=click.IntRange(1), help="Show at most this many.")
@json_option
def list_command(
    *, config: Config, search: str | None, most_asked: bool, limit: int | None, as_json: bool, **selected: Any
) -> None:
    """List entries.

    \b
    Example:
      semcached list --most-asked --limit 20
    """
    with connect(config) as client:
        entries = client.entries(**selected)
        if search:
            wanted = search.casefold()
            entries = (entry for entry in entries if wanted in f"{entry.question}\n{entry.answer}".casefold())
        if most_asked:
            entries = iter(heapq.nlargest(limit or sys.maxsize, entries, key=lambda entry: entry.hits))
        if as_json:
            say_json(list(itertools.islice(entries, limit)))
            return
        say(f"{'ID':16}  {'HITS':>6}  {'KIND':9}  {'PROFILE/VERSION':20}  QUESTION")
        for entry in itertools.islice(entries, limit):
            kind = "flagged" if entry.flags else "reviewed" if entry.reviewed else "generated"
            shard = one_line(f"{entry.profile}/{entry.kb_version}", 60)
            say(f"{entry.id}  {entry.hits:>6}  {kind:9}  {shard:20}  {one_line(entry.question, 100)}")


@click.command("show")
@with_config
@click.argument("entry_id", metavar="ID")
@json_option
def show_command(*, config: Config, entry_id: str, as_json: bool) -> None:
    """Show one entry in full.

    \b
    Example:
      semcached show 1f0c6e2a9b3d4c57
    """
    from semcached.jobs.transfer import iso_time

    with connect(config) as client:
        entry = next(client.entries(id=entry_id), None)
    if entry is None:
        raise NotFoundError(f"no entry has the id {entry_id}; it may have expired")
    if as_json:
        say_json(entry)
        return
    for name in entry.__struct_fields__:
        value = getattr(entry, name)
        if name not in ("question", "answer") and (value or name in ("reviewed", "hits")):
            shown = iso_time(value) if name in ("created", "expires") else value
            say(f"{name:13} {', '.join(shown) if isinstance(shown, list) else shown}")
    say(f"\nQ: {entry.question}\nA: {entry.answer}")


@click.command("export")
@with_config
@click.argument("file", type=FILE, required=False)
@selection
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: csv for a .csv FILE, else jsonl]"
)
@json_option
def export_command(*, config: Config, file: Path | None, form: str | None, as_json: bool, **selected: Any) -> None:
    """Write entries to FILE, or to standard output.

    JSON Lines keeps everything, for `import`. CSV is for a spreadsheet, and `warm` reads it back.

    \b
    Example:
      semcached export --reviewed reviewed.jsonl
    """
    from semcached.jobs.transfer import export_lines, replacing

    as_csv = form == "csv" if form else file is not None and file.suffix.lower() == ".csv"
    with connect(config) as client:
        lines = export_lines(client.entries(**selected), as_csv=as_csv)
        if file is None or str(file) == "-":
            for line in lines:
                sys.stdout.buffer.write((plain(line) if sys.stdout.isatty() else line).encode())
            return
        with replacing(file) as output:
            count = sum(bool(output.write(line.encode())) for line in lines) - as_csv
    if as_json:
        say_json({"exported": count, "file": str(file)})
    else:
        say(f"Exported {count:,} entries to {file}")


@click.command("import")
@with_config
@click.argument("file", type=click.File("rb"))
@click.option("--profile", help="Put every entry in this profile.")
@click.option("--kb-version", help="Put every entry in this knowledge-base version.")
@json_option
def import_command(*, config: Config, file: BinaryIO, as_json: bool, **scope: str | None) -> None:
    """Load entries that `export` wrote as JSON Lines.

    Each keeps its scope, its expiry and whether it was reviewed. FILE may be - for standard input.

    \b
    Example:
      semcached import reviewed.jsonl
    """
    from semcached.jobs.transfer import import_export, read_export

    entries = read_export(file, {name: value for name, value in scope.items() if value})
    with connect(config) as client:
        result = import_export(client, entries)
    if as_json:
        say_json(result)
    else:
        say(f"Imported {result.stored:,} entries; refused {len(result.refused):,}")
        say_remarks("refused", result.refused)
    if result.refused and not result.stored:
        raise SystemExit(1)
