"""A report as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from semcached.report.blocks import Bars, Block, Figures, Message, Plot, Report, Table, one_line, percent
from semcached.report.plot import as_svg

LONGEST_CELL = 600
MOST_ROWS = 1000


def as_html(report: Report) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    body = "\n".join(map(_element, report.filled))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(report.title)}</title>
<style>{style}</style>
</head>
<body>
<header><h1>{escape(report.title)}</h1><p>{escape(report.subtitle)}</p></header>
<main>
{body}
</main>
</body>
</html>
"""


def _element(block: Block) -> str:
    match block:
        case Message():
            return f'<p class="{block.kind}">{escape(block.text)}</p>'
        case Figures():
            tiles = (
                f"<div><dt>{escape(label)}</dt><dd><b>{escape(value)}</b>{escape(words)}</dd></div>"
                for label, value, words in block.items
            )
            return f"<dl>{''.join(tiles)}</dl>"
        case Bars():
            return _section(block.title, _bars(block), "half")
        case Plot():
            keys = (f'<li class="s{at}">{escape(s.label)}</li>' for at, s in enumerate(block.series) if s.points)
            return _section(block.title, f'{as_svg(block)}<ul class="legend">{"".join(keys)}</ul>', "half")
        case Table():
            rows = "".join(_row("td", row, block.numeric) for row in block.rows[:MOST_ROWS])
            more = f"<p>and {len(block.rows) - MOST_ROWS:,} more</p>" if len(block.rows) > MOST_ROWS else ""
            return _section(
                block.title, f"<table>{_row('th', block.header, block.numeric)}{rows}</table>{more}", "wide"
            )


def _section(title: str, content: str, width: str) -> str:
    return f'<section class="{width}"><h2>{escape(title)}</h2>{content}</section>'


def _row(tag: str, cells: Sequence[str], numeric: Sequence[int]) -> str:
    kinds = ("number" if at in numeric else "text" for at in range(len(cells)))
    written = (
        f'<{tag} class="{kind}">{escape(one_line(cell, LONGEST_CELL))}</{tag}>'
        for kind, cell in zip(kinds, cells, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def _bars(block: Bars) -> str:
    longest = max(block.counts.values())
    rows = (
        f'<tr><td>{escape(label)}</td><td class="bar"><i style="width:{count / longest:.1%}"></i></td>'
        f'<td class="number">{count:,}</td><td class="number">{percent(count / max(block.total, 1))}</td></tr>'
        for label, count in block.counts.items()
    )
    return f"<table>{''.join(rows)}</table>"
