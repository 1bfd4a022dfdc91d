"""What a report is made of."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Message(NamedTuple):
    text: str
    kind: Literal["verdict", "warning", "note"] = "note"


class Figures(NamedTuple):
    """Headline numbers, each a label, a value and a few words about it."""

    items: Sequence[tuple[str, str, str]]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # the columns to align right
    most_in_text: int | None = None


class Bars(NamedTuple):
    """Counts, each also shown as a share of `total`."""

    title: str
    counts: dict[str, int]
    total: int


class Series(NamedTuple):
    label: str
    points: Sequence[tuple[float, float]]
    joined: bool = True


class Plot(NamedTuple):
    """Shown only in HTML. The vertical axis is a share, from 0."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    x_scale: Literal["count", "share", "milliseconds"] = "count"


Block = Message | Figures | Table | Bars | Plot


class Report(NamedTuple):
    title: str
    subtitle: str
    blocks: list[Block]

    @property
    def filled(self) -> list[Block]:
        """The blocks that have something to show."""
        return [block for block in self.blocks if not _is_empty(block)]


def _is_empty(block: Block) -> bool:
    match block:
        case Table():
            return not block.rows
        case Bars():
            return not any(block.counts.values())
        case Plot():
            return not any(series.points for series in block.series)
    return False


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def duration(milliseconds: float) -> str:
    for unit, size in (("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if milliseconds >= size:
            return f"{milliseconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{float(f'{milliseconds:.3g}'):g} ms"


def one_line(text: str, width: int) -> str:
    text = " ".join(text[: width * 4].split())
    return text if len(text) <= width else f"{text[: width - 1]}…"
