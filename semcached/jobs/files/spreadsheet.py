"""Writes CSV that a spreadsheet shows as text, and that reads back unchanged."""

import csv
import io
import re
from collections.abc import Iterable

BOM = "\ufeff"  # without it Excel takes UTF-8 for the local code page
_FORMULA_OR_NUMBER = re.compile(r"['\s]*(?:[=+\-@＝＋－＠]|#\S+\Z|(?=\D*\d)[\d\W]+(?:[eE]\d+)?\Z)")
_QUOTATION = re.compile(r"'\S.*?'(?!\w)", re.DOTALL)  # "'-r' means recursive" keeps its apostrophe


def guard(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula or turn into a number."""
    text = text.strip()
    if not _FORMULA_OR_NUMBER.match(text) or _QUOTATION.match(text):
        return text
    return f"' {text}" if _QUOTATION.match(f"'{text}") else f"'{text}"


def unguard(cell: str) -> str:
    guarded = cell.startswith("'") and _FORMULA_OR_NUMBER.match(cell, 1) and not _QUOTATION.match(cell)
    return cell[1:].lstrip() if guarded else cell


def csv_line(cells: Iterable[object]) -> str:
    """Every cell is quoted, so that a spreadsheet that splits on semicolons finds no formula inside one."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(guard(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()
