"""A report for the terminal."""

from collections.abc import Sequence

from semcached.report.blocks import Bars, Block, Figures, Message, Plot, Report, Table, one_line, percent

WIDEST_CELL = 70


def as_text(report: Report) -> str:
    parts = ["\n".join(_lines(block)) for block in report.filled if not isinstance(block, Plot)]
    return "\n\n".join([f"{report.title}\n{report.subtitle}", *parts])


def _lines(block: Block) -> list[str]:
    match block:
        case Message():
            return [f"Warning: {block.text}" if block.kind == "warning" else block.text]
        case Figures():
            return _aligned(block.items, numeric=[1])
        case Bars():
            rows = [(label, f"{n:,}", percent(n / max(block.total, 1))) for label, n in block.counts.items()]
            return [block.title, *_aligned(rows, numeric=[1, 2])]
        case Table():
            shown = block.rows[: block.most_in_text]
            more = [f"  and {len(block.rows) - len(shown):,} more"] if len(shown) < len(block.rows) else []
            return [block.title, *_aligned([block.header, *shown], block.numeric), *more]
    return []


def _aligned(rows: Sequence[Sequence[str]], numeric: Sequence[int]) -> list[str]:
    cells = [[one_line(cell, WIDEST_CELL * (3 if cell is row[-1] else 1)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ([(c.rjust if at in numeric else c.ljust)(widths[at]) for at, c in enumerate(row)] for row in cells)
    return [f"  {'  '.join(row)}".rstrip() for row in padded]
