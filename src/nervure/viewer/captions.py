"""What the review panel says of a result: its counts, and the key to its marks."""

import html
from collections.abc import Sequence
from typing import Any

from nervure.core.forest import Forest
from nervure.edits.editor import Result
from nervure.report.findings import counted
from nervure.report.layers import Layer, Lines, Marks
from nervure.report.skin import headline
from nervure.skin.innervation import Innervation

_GLYPHS = {"circle": "○", "dot": "○", "square": "□", "triangle": "△", "diamond": "◇", "cross": "×"}


def counts(result: Result) -> str:
    if isinstance(result, Innervation):
        return headline(result)
    if isinstance(result, Forest):
        return f"{result.length:,.1f} µm in {counted(len(result.roots), 'tree')}"
    length = result.backbone.length
    density = f", {len(result) / length:.2f} per µm" if length else ""
    return f"{counted(len(result), 'spine')} on {length:,.1f} µm{density}"


def legend(drawing: Sequence[Layer]) -> str:
    """As rich text."""
    keys: dict[str, tuple[Any, str]] = {}
    for each in drawing:
        if isinstance(each, Marks) and each.label and len(each.positions):
            keys[each.label] = each.colour, _GLYPHS[each.shape]
        elif isinstance(each, Lines) and each.label and len(each.segments):
            keys[each.label] = each.colour, "━"
    return " &nbsp;".join(
        f'<span style="color: {colour}">{glyph}</span>&nbsp;{html.escape(name).replace(" ", "&nbsp;")}'
        for name, (colour, glyph) in keys.items()
    )
