"""Draws rates as a bar chart."""

from collections.abc import Mapping
from html import escape

from common.harness import Samples


def bar_chart(rates: Mapping[str, Samples], caption: str) -> str:
    """Returns an SVG with a bar for each median, and a line over its range."""
    scale = 400 / max(max(samples.values) for samples in rates.values())
    parts = [f'<text x="10" y="22" font-weight="bold">{escape(caption)}</text>']
    for n, (title, samples) in enumerate(sorted(rates.items(), key=lambda item: -item[1].median)):
        y, low, high = 40 + 28 * n, scale * min(samples.values), scale * max(samples.values)
        colour = "#1f6feb" if title.startswith("Feedline") else "#afb8c1"
        length = scale * samples.median
        parts += [
            f'<text x="210" y="{y + 15}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="220" y="{y}" width="{length:.0f}" height="20" fill="{colour}"/>',
            f'<path d="M{220 + low:.0f} {y + 10}H{220 + high:.0f}" stroke="#24292f"/>',
            f'<text x="{228 + high:.0f}" y="{y + 15}">{samples.median:,.0f}</text>',
        ]
    size = f'width="690" height="{48 + 28 * len(rates)}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
