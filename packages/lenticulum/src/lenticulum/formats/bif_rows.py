"""The body of one BIF probability block."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import chain, product, repeat

import numpy as np

from lenticulum.factors.conditional import ROW_TOLERANCE
from lenticulum.formats.text import Source, weights
from lenticulum_core import Discrete, FormatError
from lenticulum_core.arrays import Array, Integers, any_of

_WORD = re.compile(r'"([^"\n]*+)"|([^\s,|()"]++)')
_SEPARATOR = re.compile(r"[\s,|()]")
# A statement is its parents' states or a keyword, then its numbers. Anything else is stray.
_STATEMENT = re.compile(
    r'\s*+(?:(?:\(((?:[^()"]++|"[^"\n]*+")*+)\)|((?i:table|default)))([^;]*+);|(\S))'
)


def words_of(text: str) -> list[str]:
    """Names and states, quoted or not, between commas, bars, brackets or spaces."""
    return [quoted or bare for quoted, bare in _WORD.findall(text)]


class Rows:
    """Reads one table. ``names`` and ``spaces`` have the parents first and the child last."""

    def __init__(
        self, source: Source, start: int, names: Sequence[str], spaces: Sequence[Discrete]
    ) -> None:
        self._source, self._start, self._names = source, start, names
        self._labels = [list(map(str, space.labels)) for space in spaces[:-1]]
        self._shape = tuple(space.size for space in spaces)
        self._count, self._width = math.prod(self._shape[:-1]), self._shape[-1]

    def read(self, body: str) -> Array:
        """The table, from a body whose comments and properties are blanked out."""
        self._body = body = body.rstrip()
        keys, keywords, numbers, stray = (
            list(zip(*_STATEMENT.findall(body), strict=True)) or [()] * 4
        )
        if any(stray):
            message = "expected (STATES) NUMBERS; or table NUMBERS; or default NUMBERS;"
            raise self._error(next(i for i, mark in enumerate(stray) if mark), message)
        keywords = tuple(map(str.lower, keywords)) if any(keywords) else ()
        if "table" in keywords:
            if len(keys) > 1:
                raise self._error(1, f"{self._names[-1]} has both a table and other rows")
            # A flat table lists the child's states slowest.
            table = self._numbers(numbers, self._count * self._width).reshape(self._width, -1).T
            return self._checked(table, np.zeros(self._count, dtype=int))
        values, statements = self._numbers(numbers, self._width), np.arange(len(keys))
        defaults = [index for index, keyword in enumerate(keywords) if keyword]
        if len(defaults) > 1:
            raise self._error(defaults[1], f"{self._names[-1]} has two default rows")
        if defaults:
            statements, keys = (
                np.delete(statements, defaults),
                keys[: defaults[0]] + keys[defaults[0] + 1 :],
            )
        rows = self._row_numbers(keys, statements)
        if len(rows) < self._count and not defaults:
            raise self._missing(rows)
        origins = np.full(self._count, defaults[0] if defaults else 0)
        origins[rows] = statements
        return self._checked(values[origins], origins)

    def _numbers(self, texts: Sequence[str], width: int) -> Array:
        words = " ; ".join([*texts, ""]).replace(",", " ").split()
        ends = slice(width, None, width + 1)
        if len(words) != len(texts) * (width + 1) or words[ends].count(";") != len(texts):
            lists = [text.replace(",", " ").split() for text in texts]
            index = next(i for i, own in enumerate(lists) if len(own) != width)
            raise self._error(
                index, f"{self._names[-1]} needs {width} numbers here, not {len(lists[index])}"
            )
        del words[ends]
        values = weights(words)
        if any_of(np.isnan(values)):
            index = int(np.isnan(values).argmax())
            raise self._error(index // width, f"{words[index][:40]!r} is not a probability")
        return values.reshape(-1, width)

    def _row_numbers(self, keys: Sequence[str], statements: Integers) -> Integers:
        # Nearly every file spells its keys in one way, which spares taking each apart.
        usual = len(keys) == self._count and not _SEPARATOR.search("".join(chain(*self._labels)))
        known = (
            dict(zip(map(", ".join, product(*self._labels)), range(self._count), strict=True))
            if usual
            else {}
        )
        found = list(map(known.get, keys, repeat(-1)))
        rows = np.array(found, dtype=np.int64)
        if -1 in found:
            lookups = [{label: code for code, label in enumerate(own)} for own in self._labels]
            for index in np.flatnonzero(rows < 0).tolist():
                rows[index] = self._row_number(words_of(keys[index]), lookups, statements[index])
        if len(set(rows.tolist())) < len(rows):
            _, firsts = np.unique(rows, return_index=True)
            index = np.setdiff1d(np.arange(len(rows)), firsts)[0]
            raise self._error(
                statements[index], f"{self._names[-1]} has the row ({keys[index]}) twice"
            )
        return rows

    def _row_number(self, states: list[str], lookups: list[dict[str, int]], statement: int) -> int:
        if len(states) != len(lookups):
            raise self._error(
                statement, f"{self._names[-1]} has {len(lookups)} parents, not {len(states)}"
            )
        row = 0
        for name, state, lookup in zip(self._names, states, lookups, strict=False):
            if state not in lookup:
                raise self._error(statement, f"{state[:40]!r} is not a state of {name}")
            row = row * len(lookup) + lookup[state]
        return row

    def _missing(self, rows: Integers) -> FormatError:
        first = np.setdiff1d(np.arange(len(rows) + 1), rows)[0]
        codes = np.unravel_index(first, self._shape[:-1]) if self._labels else ()
        states = ", ".join(own[code] for own, code in zip(self._labels, codes, strict=True))
        message = (
            f"{self._names[-1]} has no row for ({states})"
            if codes
            else f"{self._names[-1]} has no table"
        )
        if re.search(r"property\s+function\b", self._source.text[self._start :][: len(self._body)]):
            message += ". Its 'property function' (a noisy-MAX) is not expanded: export full tables"
        return self._source.error(self._start, message)

    def _checked(self, table: Array, origins: Integers) -> Array:
        totals = np.minimum(table, 1e9).sum(axis=1)
        if any_of(bad := np.abs(totals - 1) > ROW_TOLERANCE):
            message = (
                f"a row of {self._names[-1]} sums to {totals[bad][0]:.9g}, not to 1 within 1e-6"
            )
            raise self._error(origins[bad][0], message)
        return table.reshape(self._shape)

    def _error(self, statement: int, message: str) -> FormatError:
        match = list(_STATEMENT.finditer(self._body))[statement]
        return self._source.error(self._start + match.end() - len(match[0].lstrip()), message)
