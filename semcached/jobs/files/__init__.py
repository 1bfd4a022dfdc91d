"""Reads files as people save them: plain text, CSV, TSV and JSON Lines."""

from semcached.jobs.files.reader import read_document
from semcached.jobs.files.rows import Document, Layout, Remark, Row, Source

__all__ = ["Document", "Layout", "Remark", "Row", "Source", "read_document"]
