"""The training curve of a model card, as SVG."""

import math
from collections.abc import Sequence
from typing import Any

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 300, 56, 616, 36, 256
_SERIES = (("loss", "training", "#4c78a8"), ("eval_loss", "validation", "#e8710a"))
_MOST_POINTS = 400


def draw_curve(log: Sequence[dict[str, Any]]) -> str | None:
    """From the lines of log.jsonl. None if they hold no loss."""
    series = {
        key: [(line["step"], line[key]) for line in log if line.get(key) is not None and math.isfinite(line[key])]
        for key, _, _ in _SERIES
    }
    if not (points := [point for values in series.values() for point in values]):
        return None
    steps, losses = (_ticks(max(axis)) for axis in zip(*points, strict=True))

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / steps[-1], 1)

    def y(loss: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * loss / losses[-1], 1)

    parts = [f'<text x="{_LEFT}" y="20">loss, by step</text>']
    for loss in losses:
        parts.append(f'<path d="M{_LEFT} {y(loss)}H{_RIGHT}" stroke="#888" stroke-opacity="0.25"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(loss) + 4}" text-anchor="end">{loss:g}</text>')
    parts += [f'<text x="{x(step)}" y="{_BOTTOM + 20}" text-anchor="middle">{step:,g}</text>' for step in steps]
    for number, (key, name, colour) in enumerate(_SERIES):
        shown = series[key][:: 1 + len(series[key]) // _MOST_POINTS] + series[key][-1:]
        line = " ".join(f"{x(step)},{y(loss)}" for step, loss in shown)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x(step)}" cy="{y(loss)}" r="3" fill="{colour}"/>' for step, loss in shown[-1:]]
        parts.append(f'<text x="{_RIGHT - 150 + 80 * number}" y="20" fill="{colour}">{name}</text>')
    frame = f'width="{_WIDTH}" height="{_HEIGHT}" font-family="sans-serif" font-size="13" fill="#888"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _ticks(largest: float) -> list[float]:
    """Round numbers from 0 to just past `largest`."""
    rough = (largest or 1) / 6
    step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    return [number * step for number in range(max(1, math.ceil(largest / step)) + 1)]
