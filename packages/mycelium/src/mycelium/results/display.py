"""Reprs and notebook tables, whose size does not depend on the model's."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from mycelium.results.frames import Columns

_MOST_ROWS, _LONGEST_CELL, _MOST_COORDINATES = 20, 120, 7


def clipped(text: object, longest: int = 40) -> str:
    """On one line, and cut off if it is long."""
    whole = str(text)
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in whole[: longest + 1])
    return line if len(line) <= longest else line[: longest - 1] + "…"


def html_table(
    caption: str, header: Sequence[str], rows: Iterable[Sequence[object]], count: int
) -> str:
    """The first of ``count`` rows, with every text escaped."""
    lines = [_html_row("td", row) for row in islice(rows, _MOST_ROWS)]
    if count > _MOST_ROWS:
        more = f"and {count - _MOST_ROWS:,} more"
        lines.append(f'<tr><td colspan="{len(header)}">{more}</td></tr>')
    # These classes keep MathJax from reading dollar signs in names as formulas.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(caption)}</caption>'
        f"<thead>{_html_row('th', header)}</thead><tbody>{''.join(lines)}</tbody></table>"
    )


def element_texts(columns: Columns) -> list[str]:
    """A few words on each element: its value, its mean ± std, or its likeliest state."""
    if "probability" in columns:
        states = columns["state"]
        return [f"{clipped(states[p.argmax()])} ({p.max():.3g})" for p in columns["probability"]]
    if "state" in columns:
        return [clipped(row[0]) for row in columns["state"]]
    values = columns["mean" if "mean" in columns else "value"][:, : _MOST_COORDINATES + 1]
    spreads = columns.get("std", np.full(values.shape, np.nan))
    texts = []
    for own in zip(values, spreads, strict=True):
        parts = list(map(_number_text, *own))
        if len(parts) > _MOST_COORDINATES:
            parts[-1] = "…"
        texts.append(f"({', '.join(parts)})" if "coordinate" in columns else parts[0])
    return texts


def _number_text(value: float, std: float) -> str:
    if np.isnan(value):
        return "undetermined"
    return f"{value:.4g} ± {std:.2g}" if std > 0 else f"{value:.4g}"


def _html_row(tag: str, cells: Sequence[object]) -> str:
    texts = (html.escape(clipped(cell, _LONGEST_CELL)) for cell in cells)
    return "".join(
        ["<tr>", *(f'<{tag} style="text-align:left">{t}</{tag}>' for t in texts), "</tr>"]
    )
