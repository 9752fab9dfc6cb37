"""Draws loss curves as SVG."""

import html
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

COLOURS = ("#4c78a8", "#e8710a", "#3c9a5f", "#c8448c", "#8a6bd1", "#b59a00", "#17a2b8", "#8c6d5a")
_WIDTH = 640
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 616, 36, 256  # of the plot
_LINE = 18  # the height of a line of the legend
_MAX_POINTS = 400


class Curve(NamedTuple):
    name: str
    colour: str
    points: list[tuple[int, float]]


def points_of(log: Sequence[dict[str, Any]], key: str) -> list[tuple[int, float]]:
    return [(line["step"], line[key]) for line in log if line.get(key) is not None and math.isfinite(line[key])]


def draw_curve(log: Sequence[dict[str, Any]]) -> str | None:
    """Draw the training and validation losses in the lines of a log.jsonl, for a model card."""
    series = zip(("training", "validation"), COLOURS, ("loss", "eval_loss"), strict=False)
    return draw_curves("loss, by step", [Curve(name, colour, points_of(log, key)) for name, colour, key in series])


def draw_curves(title: str, curves: Sequence[Curve], from_zero: bool = True) -> str | None:
    """Draw the curves, or return None if they have no points. An exploded loss is drawn along the top edge."""
    if not (points := [point for curve in curves for point in curve.points]):
        return None
    every_step, every_loss = zip(*points, strict=True)
    ceiling = 3 * max(statistics.median(every_loss), min(curve.points[0][1] for curve in curves if curve.points))
    steps = _ticks(0, max(every_step))
    losses = _ticks(0 if from_zero else min(every_loss), min(ceiling, max(every_loss)))

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / steps[-1], 1)

    def y(loss: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * min(1.0, (loss - losses[0]) / (losses[-1] - losses[0])), 1)

    elements = [f'<text x="{_LEFT}" y="20">{title}</text>']
    for loss in losses:
        elements.append(f'<path d="M{_LEFT} {y(loss)}H{_RIGHT}" stroke="#888" stroke-opacity="0.25"/>')
        elements.append(f'<text x="{_LEFT - 8}" y="{y(loss) + 4}" text-anchor="end">{loss:g}</text>')
    elements += [f'<text x="{x(step)}" y="{_BOTTOM + 20}" text-anchor="middle">{step:,g}</text>' for step in steps]
    for _, colour, all_points in curves:
        shown = all_points[:: 1 + len(all_points) // _MAX_POINTS] + all_points[-1:]
        line = " ".join(f"{x(step)},{y(loss)}" for step, loss in shown)
        elements.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        elements += [f'<circle cx="{x(step)}" cy="{y(loss)}" r="3" fill="{colour}"/>' for step, loss in shown[-1:]]
    names = {curve.name: curve.colour for curve in curves}
    for number, (name, colour) in enumerate(names.items()):
        elements.append(
            f'<text x="{_LEFT}" y="{_BOTTOM + 44 + _LINE * number}" fill="{colour}">{html.escape(name)}</text>'
        )
    height = _BOTTOM + 38 + _LINE * len(names)
    frame = f'width="{_WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#888"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *elements, "</svg>\n"])


def _ticks(least: float, largest: float) -> list[float]:
    """Return round numbers from just below `least` to just past `largest`."""
    rough = (largest - least or 1) / 6
    step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(least / step)
    return [number * step for number in range(first, max(first + 1, math.ceil(largest / step)) + 1)]
