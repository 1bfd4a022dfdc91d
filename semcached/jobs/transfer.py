"""Export and import."""

import datetime
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from semcached.client import Client
from semcached.errors import InvalidError
from semcached.jobs import bulk
from semcached.jobs.files import Remark
from semcached.jobs.files.spreadsheet import BOM, csv_line
from semcached.records import EntryView

CSV_COLUMNS = (
    *("question", "answer", "reviewed", "hits", "flags", "sources"),
    *("profile", "kb_version", "context_hash", "id", "created", "expires"),
)


class Imported(Struct):
    stored: int = 0
    refused: list[Remark] = []


def iso_time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def export_lines(entries: Iterable[EntryView], *, as_csv: bool) -> Iterator[str]:
    if as_csv:
        yield BOM + csv_line(CSV_COLUMNS)
    for entry in entries:
        if as_csv:
            shown = {"sources": "\n".join(entry.sources)} | {
                name: iso_time(getattr(entry, name)) for name in ("created", "expires")
            }
            yield csv_line(shown.get(name, getattr(entry, name)) for name in CSV_COLUMNS)
        else:
            yield msgspec.json.encode(entry).decode() + "\n"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A private file that takes `path`'s place only once it is whole."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    try:
        scratch = tempfile.TemporaryDirectory(dir=path.parent, prefix=".semcached-")
    except OSError as error:
        raise InvalidError(f"cannot write {path}: {error.strerror}") from error
    with scratch as folder:
        part = Path(folder) / "part"
        part.touch(0o600)
        with part.open("wb") as file:
            yield file
        part.replace(path)


def read_export(file: BinaryIO, changes: dict[str, str]) -> dict[int, EntryView]:
    """The entries by line. The whole file is read first, so that a damaged one imports nothing."""
    decoder, entries = msgspec.json.Decoder(EntryView), {}
    for number, line in enumerate(file, 1):
        try:
            if line := line.removeprefix(BOM.encode()).strip():
                entries[number] = msgspec.structs.replace(decoder.decode(line), **changes)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidError(
                f"{file.name}, line {number}: not an entry exported as JSON Lines ({error}); "
                "`semcached warm` takes questions and answers"
            ) from error
    return entries


def import_export(client: Client, entries: dict[int, EntryView]) -> Imported:
    """Added phrasings go last, as their originals' ids change with the scope."""
    result, new_ids = Imported(), {}

    def load(views: dict[int, EntryView]) -> None:
        for line, reply in zip(views, bulk.import_entries(client, views.values()), strict=True):
            if reply.stored:
                result.stored += 1
                new_ids[views[line].id] = reply.id
            else:
                result.refused.append(Remark(line, reply.reason or "refused"))
            bar.update()

    with bulk.progress("Importing", len(entries)) as bar:
        load({line: entry for line, entry in entries.items() if not entry.parent})
        phrasings = {}
        for line, entry in entries.items():
            if entry.parent in new_ids:
                phrasings[line] = msgspec.structs.replace(entry, parent=new_ids[entry.parent or ""])
            elif entry.parent:
                result.refused.append(Remark(line, "a phrasing of an entry that was not imported"))
        load(phrasings)
    bulk.settle(client)
    return result
