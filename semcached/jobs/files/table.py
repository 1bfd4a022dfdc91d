"""CSV and TSV, with whichever separator the header uses."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from semcached.jobs.files.plain import without_bullet
from semcached.jobs.files.rows import Document, Remark, Row, RowError, match_columns
from semcached.jobs.files.spreadsheet import unguard
from semcached.jobs.files.text import LARGEST_FILE

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # a lone column's cells are saved unquoted, whatever commas they hold
HEADER_SEARCH = 30  # lines
LONGEST_HEADER = 10_000  # characters

csv.field_size_limit(LARGEST_FILE)


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    positions: dict[str, int]


def find_header(
    text: str, ranks: Mapping[str, tuple[str, int]], required: Sequence[str], *, certain: bool
) -> Header | None:
    """The early line that names most columns. Unless `certain` of a table, one name among other words is too few."""
    candidates: list[Header] = []
    for number, line in enumerate(text.split("\n", HEADER_SEARCH)[:HEADER_SEARCH], 1):
        for separator in [mark for mark in SEPARATORS if mark in line] or [NO_SEPARATOR]:
            names = next(csv.reader([line[:LONGEST_HEADER]], delimiter=separator, skipinitialspace=True), [])
            names = [name.strip() for name in names]
            try:
                header = Header(number, separator, names, match_columns(names, ranks))
            except RowError as error:
                if certain and not candidates:
                    raise RowError(f"line {number}: {error}") from error
                continue
            alone = separator == NO_SEPARATOR and number == 1 and not line.rstrip().endswith((":", "?"))
            convincing = certain or len(header.positions) > 1 or separator == "\t" or (alone and "\nA:" not in text)
            if convincing and all(column in header.positions for column in required):
                candidates.append(header)
    return max(candidates, key=lambda header: len(header.positions), default=None)


def read_table(document: Document, text: str, header: Header) -> None:
    *above, _, body = f"{text}\n".split("\n", header.line)
    for number, title in enumerate(above, 1):
        if title.strip(f' "{SEPARATORS}') and not title.startswith("sep="):
            document.notes.append(Remark(number, "passed over, as it is above the header"))
    if ignored := [name for at, name in enumerate(header.names) if name and at not in header.positions.values()]:
        document.notes.append(Remark(header.line, f"columns not used: {', '.join(ignored)}"))

    width = max(at for at, name in enumerate(header.names) if name) + 1
    for line, cells in _records(body, header.separator, header.line):
        if cells == header.names:  # two exports joined end to end
            continue
        if any(cells[width:]):
            cause = f"more cells than the header has; put quotes around text that contains {header.separator!r}"
            document.problems.append(Remark(line, cause))
        elif len(cells) < width and cells[0].startswith("# "):
            document.notes.append(Remark(line, "passed over, as a comment"))
        elif len(cells) < width and not cells[-1].endswith("?") and len(cells) <= max(header.positions.values()):
            cause = "fewer cells than the header has; put quotes around text that runs over lines"
            document.problems.append(Remark(line, cause))
        else:
            fields = {column: unguard(cells[at]) for column, at in header.positions.items() if at < len(cells)}
            document.rows.append(Row(line, fields))
    _drop_numbering(document.rows)


def read_single_column(document: Document, text: str, column: str) -> bool:
    """False if the file looks as if it had several columns."""
    for separator in SEPARATORS:
        widths = [sum(map(bool, cells)) for cells in csv.reader(io.StringIO(text), delimiter=separator) if cells]
        if 2 * sum(width > 1 for width in widths) > len(widths):
            return False
    document.rows += [Row(line, {column: unguard(cells[0])}) for line, cells in _records(text, NO_SEPARATOR, 0)]
    _drop_numbering(document.rows)
    return True


def _records(text: str, separator: str, lines_above: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = lines_above + 1
    try:
        for cells in reader:
            if any(cell.strip(f" \xa0{SEPARATORS}") for cell in cells):
                yield line, [cell.strip() for cell in cells]
            line = lines_above + reader.line_num + 1
    except csv.Error as error:  # where the next row starts is now unknown
        raise RowError(f'line {line}: a quote is not closed, or one inside a cell is not doubled ("")') from error


def _drop_numbering(rows: list[Row]) -> None:
    """Only where most questions are numbered: a lone "1." or "-" in a cell may be part of the text."""
    questions = [row.fields for row in rows if row.fields.get("question")]
    if 2 * sum(without_bullet(fields["question"]) != fields["question"] for fields in questions) > len(questions):
        for fields in questions:
            fields["question"] = without_bullet(fields["question"])
