"""Figures that pyplot does not know of, and their bytes."""

from __future__ import annotations

import io
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "jpg", "jpeg", "svg", "pdf")


def matplotlib_module(name: str) -> Any:
    """One of matplotlib's modules, or an error that says how to get it."""
    try:
        return import_module(f"matplotlib.{name}")
    except ImportError as error:
        raise ImportError(f"plots need matplotlib: install lenticulum[plot] ({error})") from None


def new_figure() -> Figure:
    """It needs no display, and is freed like any other object."""
    figure: Figure = matplotlib_module("figure").Figure((8, 8), dpi=150, layout="constrained")
    return figure


def picture_format(path: Path) -> str:
    """The one that a file's name asks for."""
    if (kind := path.suffix.lower()[1:]) not in _FORMATS:
        raise ValueError(f"{path}: a picture's name must end in .{', .'.join(_FORMATS)}")
    return kind


def rendered(figure: Figure, path: Path) -> bytes:
    """What a file of that name should hold."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=picture_format(path))
    return buffer.getvalue()
