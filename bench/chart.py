"""Draws ratios as an SVG bar chart. The scale is logarithmic, so half and double look alike."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 840, 380, 60, 34, 28
TICKS = (0.1, 0.3, 1, 3, 10, 30)


def place(ratio: float) -> float:
    share = math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + max(share, 0) * (WIDTH - LEFT - RIGHT), 1)


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(ratios: dict[str, float]) -> str:
    height = TOP + ROW * len(ratios) + 8
    parts = [f'<rect width="{WIDTH}" height="{height}" fill="white"/>']
    for tick in TICKS:
        colour = "#444" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{place(tick)} {TOP - 6}V{height - 8}" stroke="{colour}"/>')
        parts.append(text(place(tick), TOP - 12, "middle", f"{tick}×"))
    for row, (title, ratio) in enumerate(ratios.items()):
        y = TOP + ROW * row + ROW // 2
        colour = "#2a7ab0" if ratio >= 1 else "#999"
        bar = f'd="M{place(1)} {y}H{place(ratio)}" stroke="{colour}" stroke-width="16"'
        parts += [text(LEFT - 10, y + 4, "end", title), f"<path {bar}/>"]
        parts.append(text(place(max(ratio, 1)) + 6, y + 4, "start", f"{ratio:.2f}×"))
    svg = f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
    return "\n".join([f'<svg {svg} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
