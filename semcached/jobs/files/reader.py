"""Tells which format a file is in, by its content as well as its name."""

import re

from semcached.errors import InvalidError
from semcached.jobs.files import jsonl, plain, table
from semcached.jobs.files.rows import Document, Layout, Remark, RowError, Source, fold
from semcached.jobs.files.text import read_text

JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
_FENCED = re.compile(r"(\s*)```\w*(\n.*\n)```\s*", re.DOTALL)


def read_document(source: Source, layout: Layout) -> Document:
    """The rows, under their columns' usual names. Raises InvalidError if no line of the file can be trusted."""
    text, notes = read_text(source)
    if fenced := _FENCED.fullmatch(text):  # copied from a chat or a README
        text = fenced[1] + fenced[2]
    document = Document(notes=notes)
    try:
        if text.strip():
            _read_into(document, text, source, layout)
    except RowError as error:
        raise InvalidError(f"{source.path}, {error}") from error
    return document


def _read_into(document: Document, text: str, source: Source, layout: Layout) -> None:
    suffix, ranks = source.path.suffix.lower(), layout.ranks(source.columns)
    if suffix in JSON_SUFFIXES or jsonl.starts_with_record(text, ranks):
        jsonl.read_records(document, text, ranks)
    elif header := table.find_header(text, ranks, layout.required, certain=suffix in TABLE_SUFFIXES):
        if missing := set(source.columns) - set(header.positions):
            raise RowError(f"line {header.line}: no column is named {source.columns[missing.pop()]!r}")
        table.read_table(document, text, header)
    elif layout.required != ("question",) or source.columns:
        raise _no_header(layout)
    elif suffix in TABLE_SUFFIXES and not plain.has_labels(text):
        if fold(text.strip().partition("\n")[0]) in ranks or not table.read_single_column(document, text, "question"):
            raise _no_header(layout)
        document.notes.append(Remark(0, "no header, so every row was read as a question"))
    elif all("\t" in plain.without_bullet(line) for line in text.strip().split("\n")) and not plain.has_labels(text):
        raise _no_header(layout)
    else:
        plain.read_plain(document, text, markdown=suffix in {".md", ".markdown"})


def _no_header(layout: Layout) -> RowError:
    names = ", ".join(layout.required if len(layout.required) > 1 else list(layout.columns)[:2])
    return RowError(
        f"line 1: no header names the columns ({names}); add one, or give --column {layout.required[0]}=NAME"
    )
