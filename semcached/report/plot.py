"""Draws a plot as inline SVG."""

import math
from collections.abc import Callable
from html import escape
from typing import NamedTuple

from semcached.report.blocks import Plot, duration

WIDTH, HEIGHT = 520, 300
LEFT, RIGHT, TOP, BOTTOM = 58, 494, 12, 254
MOST_TICKS = 6


class Axis(NamedTuple):
    ticks: list[float]
    label: Callable[[float], str]
    scale: Callable[[float], float] = float

    def place(self, value: float, start: float, end: float) -> float:
        first, last = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        return round(start + (end - start) * (self.scale(value) - first) / (last - first), 1)


def as_svg(plot: Plot) -> str:
    xs, ys = zip(*(point for series in plot.series for point in series.points), strict=True)
    across, up = _horizontal(plot, min(xs), max(xs)), Axis(_round_ticks(max(*ys, 0.05)), _share)
    parts = [
        f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 6}" text-anchor="middle">{escape(plot.x_label)}</text>',
        f'<text transform="translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">'
        f"{escape(plot.y_label)}</text>",
    ]
    for tick in across.ticks:
        x = across.place(tick, LEFT, RIGHT)
        parts.append(f'<line x1="{x}" x2="{x}" y1="{TOP}" y2="{BOTTOM}"/>')
        parts.append(f'<text x="{x}" y="{BOTTOM + 18}" text-anchor="middle">{across.label(tick)}</text>')
    for tick in up.ticks:
        y = up.place(tick, BOTTOM, TOP)
        parts.append(f'<line x1="{LEFT}" x2="{RIGHT}" y1="{y}" y2="{y}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{up.label(tick)}</text>')
    for at, series in enumerate(plot.series):
        places = [(across.place(x, LEFT, RIGHT), up.place(y, BOTTOM, TOP)) for x, y in series.points]
        if series.joined:
            path = " ".join(f"{x},{y}" for x, y in places)
            parts.append(f'<polyline class="s{at}" points="{path}"/>')
        for (x, y), point in zip(places, series.points, strict=True):
            tip = f"{escape(series.label)}: {across.label(point[0])}, {up.label(point[1])}"
            size = 2 if series.joined else 5
            parts.append(f'<circle class="s{at}" cx="{x}" cy="{y}" r="{size}"><title>{tip}</title></circle>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(plot.title)}">{"".join(parts)}</svg>'


def _horizontal(plot: Plot, least: float, most: float) -> Axis:
    if plot.x_scale == "milliseconds":
        powers = range(math.floor(math.log10(least)), math.floor(math.log10(most)) + 2)
        return Axis([10.0**power for power in powers], duration, math.log10)
    if plot.x_scale == "share":
        return Axis(_round_ticks(max(most, 0.05)), _share)
    return Axis(_round_ticks(max(most, MOST_TICKS)), "{:,.0f}".format)


def _round_ticks(most: float) -> list[float]:
    magnitude = 10 ** math.floor(math.log10(most / MOST_TICKS))
    step = next(magnitude * factor for factor in (1, 2, 5, 10, 20) if magnitude * factor * MOST_TICKS >= most)
    return [step * count for count in range(math.ceil(most / step - 1e-9) + 1)]


def _share(value: float) -> str:
    return f"{round(value * 100, 1):g}%"
