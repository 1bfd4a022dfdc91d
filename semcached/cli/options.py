"""Options and printing that the commands which read files or call a model have in common."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from semcached.cli.common import plain, say, say_json
from semcached.config import Config
from semcached.errors import InvalidError
from semcached.records import LONGEST_TTL, Context, chat_binding
from semcached.report.blocks import Report
from semcached.report.text import as_text

if TYPE_CHECKING:
    from semcached.jobs.files import Remark

Command = Callable[..., None]
MOST_REMARKS = 20  # of each kind, in text; JSON has them all
MOST_LINE_NUMBERS = 12

FILE = click.Path(path_type=Path, dir_okay=False, readable=False)
html_option = click.option("--html", type=FILE, help="Also write a report, with plots, as one HTML file.")


class Seconds(click.types.FloatParamType):
    name = "duration"
    UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}  # noqa: RUF012

    def __init__(self, *, zero: bool = False) -> None:
        self._zero = zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value)
        try:
            seconds = float(text[:-1]) * self.UNITS[text[-1]] if text[-1:] in self.UNITS else float(text)
        except ValueError:
            seconds = math.nan
        if not (0 < seconds <= LONGEST_TTL or (self._zero and seconds == 0)):
            self.fail(f"{text!r} is not a time such as 90, 15m, 12h or 30d, up to ten years", param, ctx)
        return seconds


def with_source(metavar: str) -> Callable[[Command], Command]:
    """Adds a file argument and the options for reading it, and passes the command a `source` in their place."""

    def decorate(command: Command) -> Command:
        @click.argument("file", type=FILE, metavar=metavar)
        @click.option("--column", multiple=True, metavar="USUAL=NAME", help="A column's name, as in question=Subject.")
        @click.option("--encoding", help="The file's encoding, if not UTF-8, UTF-16 or Windows-1252.")
        @functools.wraps(command)
        def run(*, file: Path, column: tuple[str, ...], encoding: str | None, **options: Any) -> None:
            from semcached.jobs.files import Source

            if not all("=" in pair for pair in column):
                raise InvalidError("--column takes the usual name and the file's, as in --column question=Subject")
            try:
                "a".encode(encoding or "utf-8")
            except LookupError as error:
                raise InvalidError(f"--encoding: {encoding!r} is not a known encoding") from error
            columns = dict(pair.split("=", 1) for pair in column)
            command(source=Source(file, encoding and encoding.lower(), columns), **options)

        return run

    return decorate


def with_model(command: Command) -> Command:
    """Adds the options for generating and binding answers, and passes the command a `model` and a `context`."""

    @click.option("--upstream", metavar="URL", help="An OpenAI-compatible server.  [default: the proxy's upstream]")
    @click.option("--command", "shell", help="A shell command that reads a question and prints its answer.")
    @click.option("--model", help="The chat model to ask, and whose requests the entries serve.")
    @click.option("--system-file", type=FILE, help="The system prompt that those requests carry.")
    @click.option("--context", metavar="JSON", help="Instead of --model: the context of the lookups to serve.")
    @click.option("--concurrency", type=click.IntRange(1, 64), default=2, show_default=True, help="Answers at a time.")
    @click.option("--timeout", type=Seconds(), default="5m", show_default=True, help="For each answer.")
    @functools.wraps(command)
    def run(
        *,
        config: Config,
        upstream: str | None,
        shell: str | None,
        model: str | None,
        system_file: Path | None,
        context: str | None,
        concurrency: int,
        timeout: float,
        **options: Any,
    ) -> None:
        from semcached.jobs.generate import Model

        if upstream and shell:
            raise InvalidError("give --upstream or --command, not both")
        system = system_prompt(system_file, model)
        asked = Model(upstream or config.proxy.upstream, shell, model, system, timeout, concurrency)
        command(config=config, model=asked, context=bound_context(context, model, system), **options)

    return run


def system_prompt(file: Path | None, model: str | None) -> str:
    if not file:
        return ""
    if not model:
        raise InvalidError("--system-file needs --model, since entries are bound to both")
    from semcached.jobs.files import Source
    from semcached.jobs.files.text import read_text

    return read_text(Source(file))[0].strip()


def bound_context(context: str | None, model: str | None, system: str) -> Context | None:
    """That of the lookups which the entries serve: --context if given, or else the chat model and its system prompt."""
    if not context:
        return chat_binding(model, system) if model else None
    try:
        return msgspec.json.decode(context, type=Context)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidError(f"--context must be a JSON object: {error}") from error


def check_outputs(source: Path, *outputs: Path | None) -> None:
    """Fails before the work is done, rather than after, and never lets a result overwrite its own input."""
    for path in filter(None, outputs):
        if path.resolve() == source.resolve():
            raise InvalidError(f"{path} is the file being read; name another to write")
        if not path.resolve().parent.is_dir():
            raise InvalidError(f"cannot write {path}: no such folder")


def say_remarks(kind: str, remarks: "list[Remark]") -> None:
    """Lines with the same cause are named together."""
    causes = defaultdict(list)
    for remark in remarks:
        causes[remark.text].append(remark.line)
    for text, lines in list(causes.items())[:MOST_REMARKS]:
        more = f" and {len(lines) - MOST_LINE_NUMBERS:,} more" if len(lines) > MOST_LINE_NUMBERS else ""
        where = f", line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:MOST_LINE_NUMBERS]))}{more}"
        say(f"  {kind}{where if any(lines) else ''}: {text}")
    if len(causes) > MOST_REMARKS:
        say(f"  {kind}: {len(causes) - MOST_REMARKS:,} more; --json lists them all")


def present(report: Report, value: object, *, as_json: bool, html: Path | None) -> None:
    """Prints `value` as JSON or the report as text, and writes the report's page if one is wanted."""
    if html:
        from semcached.report.page import as_html

        html.write_text(plain(as_html(report)), encoding="utf-8", errors="replace")
        click.echo(f"Wrote {html}", err=True)
    if as_json:
        say_json(value)
    else:
        say(as_text(report))
