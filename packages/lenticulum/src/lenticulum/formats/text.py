"""A file's text, and errors that point at its lines."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from lenticulum_core import FormatError
from lenticulum_core.arrays import Array

MOST_CHARACTERS = 2**30
MOST_ENTRIES = 2**27  # of all the tables of one file
MOST_CHANNELS = 48


class Source:
    """The text of a file, which may be gzipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rt", encoding="utf-8-sig") as file:
                self.text = file.read(MOST_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise FormatError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"{path} cannot be unpacked: {error}") from None
        if len(self.text) > MOST_CHARACTERS:
            raise FormatError(f"{path} has more than {MOST_CHARACTERS:,} characters")

    def error(self, offset: int, message: str) -> FormatError:
        """An error at a position in the text."""
        return self.line_error(self.text.count("\n", 0, offset) + 1, message)

    def line_error(self, line: int, message: str) -> FormatError:
        """An error on a line, counted from 1."""
        return FormatError(f"{self.path}, line {line}: {message}")


def weights(words: list[str]) -> Array:
    """Words as numbers. NaN stands for each that is not a finite, non-negative one."""
    try:
        values = np.fromiter(map(float, words), float, len(words))
    except ValueError:
        values = np.array(list(map(number, words)))
    if len(values) and not 0 <= values.min() <= values.max() < np.inf:
        values[~((values >= 0) & (values < np.inf))] = np.nan
    return values


def number(word: str) -> float:
    """NaN if it is none."""
    try:
        return float(word)
    except ValueError:
        return np.nan
