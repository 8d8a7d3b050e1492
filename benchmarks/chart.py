"""Drawing the headline ratios as bars, on a logarithmic scale."""

import math
from html import escape

_LEFT, _DECADE, _ROW = 330, 130, 40


def svg(rows: list[tuple[str, str, float]]) -> str:
    """Each row is the work, the peer, and how many times as fast sdgraph is."""
    decades = math.ceil(math.log10(max(2, *(ratio for *_, ratio in rows))))
    width, bottom = _LEFT + decades * _DECADE + 70, 40 + _ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 26}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_LEFT}" y="22" font-weight="bold">Times as fast as the peer</text>',
    ]
    for decade in range(decades + 1):
        x = _LEFT + decade * _DECADE
        parts.append(f'<path d="M{x} 34V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**decade:,}x</text>')
    for place, (work, peer, ratio) in enumerate(rows):
        y, length = 40 + place * _ROW, round(math.log10(ratio) * _DECADE)
        beside = f'x="{_LEFT - 10}" text-anchor="end"'
        parts += [
            f'<text {beside} y="{y + 13}">{escape(work)}</text>',
            f'<text {beside} y="{y + 28}" font-size="11" fill="#666">{escape(peer)}</text>',
            f'<path d="M{_LEFT} {y + 16}h{length}" stroke="#358" stroke-width="22"/>',
            f'<text x="{_LEFT + max(0, length) + 6}" y="{y + 21}">{ratio:.{ratio < 10:d}f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
