"""Draws a tree of boxes as text or SVG. Names come from users' files, so they stay text."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

_FILLS = "#cfe8f7", "#fbe0b3", "#c6ebdd", "#f3d7e7", "#faf5b8", "#f7cfb8", "#dcd6f5", "#e2e2e2"
_LINE, _LETTER = 16, 7.9  # pixels; the font is monospaced, so widths are known
_PAD, _MARGIN, _INDENT = 4, 12, 22  # pixels within and around the boxes, and for each level
_WIDTH = 84  # letters, which fit the width of A4
_LEAST_WIDTH = 30


class Box(NamedTuple):
    title: str
    notes: list[str]
    answer: int | None  # a leaf's class
    branches: Sequence[tuple[str, Box]] = ()


def as_text(root: Box, caption: list[str]) -> str:
    def lines(box: Box, lead: str, indent: str) -> Iterator[str]:
        yield _plain(f"{lead}{box.title}  ({'; '.join(box.notes)})")
        for (word, child), (fork, rail) in zip(box.branches, (("├─", "│  "), ("└─", "   ")), strict=False):
            yield from lines(child, f"{indent}{fork} {word}: ", indent + rail)

    return "\n".join([*lines(root, "", ""), "", *caption])


def as_svg(root: Box, caption: list[str]) -> str:
    """As an outline, which grows only downwards. It shrinks to fit a window, and the page that it is printed on."""
    heading = [line for text in caption for line in _wrapped(text, _WIDTH)]
    shapes = [_text(_MARGIN, _MARGIN + at * _LINE, [own]) for at, own in enumerate(heading)]
    rights = [_MARGIN + _LETTER * _WIDTH]

    def draw(box: Box, word: str, left: float, top: float) -> float:
        """Return the bottom of all that follows from the box."""
        if word:
            shapes.append(_text(left, top + _PAD / 2, [word]))
        start = left + _LETTER * 4.5 * bool(word)
        room = max(_LEAST_WIDTH, int(_WIDTH - start / _LETTER))
        title, notes = _wrapped(box.title, room), _wrapped("; ".join(box.notes), room)
        lines = [[own, ""] for own in title] + [["", own] for own in notes]
        if len(lines) == 2 and _cells(title[0] + notes[0]) + 2 <= room:
            lines = [[title[0], f"\N{NO-BREAK SPACE} {notes[0]}"]]
        width, height = _LETTER * max(_cells("".join(own)) for own in lines) + 4 * _PAD, len(lines) * _LINE + _PAD
        fill, corner = ("#fff", 0) if box.answer is None else (_FILLS[box.answer % len(_FILLS)], 10)
        size = f'x="{start:g}" y="{top:g}" width="{width:g}" height="{height}" rx="{corner}"'
        shapes.append(f'<rect {size} fill="{fill}" stroke="#444"/>')
        shapes.extend(_text(start + 2 * _PAD, top + _PAD / 2 + at * _LINE, own) for at, own in enumerate(lines))
        rights.append(start + width)
        bottom = top + height + _PAD
        for word, child in box.branches:
            rail = f"M{left + 6:g} {top + height:g}V{bottom + (_LINE + _PAD) / 2:g}h{_INDENT - 10}"
            shapes.append(f'<path d="{rail}" fill="none" stroke="#444"/>')
            bottom = draw(child, word, left + _INDENT, bottom)
        return bottom

    height = draw(root, "", _MARGIN, 2 * _MARGIN + _LINE * len(heading)) + _MARGIN
    width = round(max(rights) + _MARGIN)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height:g}" width="{width}" '
            'class="suffice-chart" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13" '
            'fill="#111" role="img">',
            f"<title>Flow chart</title><desc>{escape(as_text(root, caption))}</desc>",
            "<style>.suffice-chart{max-width:100%;height:auto}@media print{.suffice-chart{max-height:99vh}}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _text(left: float, top: float, parts: list[str]) -> str:
    """Of two parts, the first is a title."""
    *title, rest = map(escape, parts)
    bold = "".join(f'<tspan font-weight="bold">{own}</tspan>' for own in title if own)
    return f'<text x="{left:g}" y="{top + 12.5:g}">{bold}{rest}</text>'


def _wrapped(text: str, room: int) -> list[str]:
    return textwrap.wrap(_plain(text), room * len(text) // max(1, _cells(text)) or 1) or [""]


def _plain(text: str) -> str:
    """Spell out the characters that a terminal would obey or XML would refuse."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _cells(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
