"""JSON Lines, or one JSON array."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from semcached.jobs.files.rows import Document, Remark, Row, RowError, fold, match_columns

_UNREADABLE = (msgspec.DecodeError, RecursionError)


def starts_with_record(text: str, ranks: Mapping[str, tuple[str, int]]) -> bool:
    """Tells records from a list of prompts that happen to be JSON."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    _, first = next(_values(Document(), text), (0, None))
    return isinstance(first, dict) and any(ranks.get(fold(key), ("", 1))[1] == 0 for key in first)


def read_records(document: Document, text: str, ranks: Mapping[str, tuple[str, int]]) -> None:
    for line, value in _values(document, text):
        record = {"question": value} if isinstance(value, str) else value
        try:
            if not isinstance(record, dict):
                raise RowError("not a JSON object")
            keys = list(record)
            fields = {column: record[keys[at]] for column, at in match_columns(keys, ranks).items()}
            document.rows.append(Row(line, fields))
        except RowError as error:
            document.problems.append(Remark(line, str(error)))


def _values(document: Document, text: str) -> Iterator[tuple[int, Any]]:
    with suppress(*_UNREADABLE):
        yield from _whole_file(text.encode())
        return
    for number, line in enumerate(text.split("\n"), 1):
        if (content := line.strip().removesuffix(",")) and content not in "[]" and not content.startswith(("//", "#")):
            try:
                yield number, msgspec.json.decode(content)
            except _UNREADABLE as error:
                document.problems.append(Remark(number, f"not a JSON value on one line ({error})"))


def _whole_file(data: bytes) -> list[tuple[int, Any]]:
    """The items of a file that is a single JSON value, with the lines on which they start."""
    whole = msgspec.json.decode(data, type=msgspec.Raw)
    items = msgspec.json.decode(data, type=list[msgspec.Raw]) if data.lstrip().startswith(b"[") else [whole]
    values, line, end = [], 1, 0
    for item in map(bytes, items):
        start = data.index(item, end)
        line += data.count(b"\n", end, start)
        values.append((line, msgspec.json.decode(item)))
        line, end = line + item.count(b"\n"), start + len(item)
    return values
