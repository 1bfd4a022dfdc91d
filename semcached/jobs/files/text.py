"""Turns a file into text."""

import re

from semcached.errors import InvalidError, TooLargeError
from semcached.jobs.files.rows import Remark, Source

LARGEST_FILE = 256 * 2**20  # bytes
WORKBOOKS = {".xlsx", ".xls", ".xlsm", ".ods", ".numbers", ".docx", ".doc", ".odt", ".rtf", ".pdf"}
EXCEL_ENCODING = "windows-1252"
_NOT_TEXT = re.compile("[\x00\ufffd]")
# What UTF-8, or another script's code page, looks like when taken for Windows-1252.
_GARBLED = re.compile("[ÃÂ][\xa1-\xbf]|â€|[\xa1-\xff]{5}|[a-z][ŽŠŒ‹ˆ‡‚][a-z]")


def read_text(source: Source) -> tuple[str, list[Remark]]:
    """The file's text, with every line ending in a plain newline, and a note if its encoding was assumed."""
    from bs4.dammit import UnicodeDammit

    path = source.path
    if path.suffix.lower() in WORKBOOKS:
        raise InvalidError(f"{path} is not a text file; save it as CSV or plain text")
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InvalidError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > LARGEST_FILE:
        raise TooLargeError(f"{path} is larger than {LARGEST_FILE // 2**20} MiB; split it")

    named = [source.encoding] if source.encoding else []
    decoded = UnicodeDammit(data, known_definite_encodings=named, user_encodings=["utf-8", EXCEL_ENCODING])
    text = (decoded.unicode_markup or "").lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    assumed = not str(decoded.original_encoding or "utf").startswith(("utf", *named))

    if damage := _NOT_TEXT.search(text) or (assumed and _GARBLED.search(text)):
        line = text.count("\n", 0, damage.start()) + 1
        raise InvalidError(
            f"{path}, line {line}: {damage[0]!r} is not readable text; save the file as UTF-8, or give --encoding"
        )
    note = f"not UTF-8, so read as {decoded.original_encoding}; give --encoding if accents are wrong"
    return text, [Remark(0, note)] if assumed else []
