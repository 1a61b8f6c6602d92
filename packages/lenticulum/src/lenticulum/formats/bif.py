"""The Bayesian Interchange Format, in the dialects of bnlearn, JavaBayes and aGrUM."""

from __future__ import annotations

import graphlib
import math
import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from lenticulum.factors.conditional import Conditional
from lenticulum.formats.bif_rows import Rows, words_of
from lenticulum.formats.tabulation import Tabulation
from lenticulum.formats.text import MOST_CHANNELS, MOST_ENTRIES, Source
from lenticulum_core import Discrete
from mycelium import FactorGraph

_QUOTED = r'"[^"\n]*+"'
_COMMENT = re.compile(rf"{_QUOTED}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_BLOCK = re.compile(rf'\s*+(network|variable|probability)\b((?:{_QUOTED}|[^{{}}"]++)*+)\{{', re.I)
_BODY = re.compile(rf'(?:{_QUOTED}|[^{{}}"]++|\{{(?:{_QUOTED}|[^{{}}"]++)*+\}})*+\}}')
_PROPERTY = re.compile(rf'{_QUOTED}|(?<![^\s;{{])property\s(?:{_QUOTED}|[^;"]++)*+;', re.I)
_TYPE = re.compile(
    r"\s*+type\s++discrete\s*+\[\s*+([0-9]{1,9})\s*+\]\s*+\{(.*)\}\s*+;?\s*+", re.I | re.S
)
_PLAIN = re.compile(r"[A-Za-z_][\w.-]*|[0-9]+", re.ASCII)
_KEYWORDS = {"property", "table", "default"}


class _Reader:
    """Comments and properties are blanked out rather than removed, so positions stay true."""

    def __init__(self, source: Source) -> None:
        self.source, self.graph = source, FactorGraph()
        text = source.text
        self.text = _COMMENT.sub(_blank, text) if "//" in text or "/*" in text else text
        self.declared_at: dict[str, int] = {}
        self.parents: dict[str, list[str]] = {}
        self.spaces: dict[tuple[str, ...], Discrete] = {}
        self.entries = 0

    def read(self) -> FactorGraph:
        blocks = list(self._blocks())
        for kind, head, start, stop in blocks:
            if kind == "variable":
                self._variable(head, start, stop)
        if not self.declared_at:
            raise self.source.error(0, "the file declares no variable")
        for kind, head, start, stop in blocks:
            if kind == "probability":
                self._probability(head, start, stop)
        for name, offset in self.declared_at.items():
            if name not in self.parents:
                raise self.source.error(offset, f"{name} has no probability block")
        if cycle := _cycle(self.parents):
            raise self.source.error(self.declared_at[cycle[0]], f"{' -> '.join(cycle)} is a cycle")
        return self.graph

    def _blocks(self) -> Iterator[tuple[str, str, int, int]]:
        """(keyword, what follows it, where the body starts, where it ends)."""
        text, position, end = self.text, 0, len(self.text.rstrip())
        while position < end:
            head = _BLOCK.match(text, position)
            if head is None:
                rest = text[position:].lstrip()
                message = f"expected network, variable or probability, not {rest.split()[0][:40]!r}"
                raise self.source.error(len(text) - len(rest), message)
            close = text.find("}", head.end())
            if close < 0 or any(text.find(mark, head.end(), close) >= 0 for mark in '{"'):
                body = _BODY.match(text, head.end())
                if body is None:
                    raise self.source.error(
                        head.end(), "this block, or a quote in it, is not closed"
                    )
                close = body.end() - 1
            yield head[1].lower(), head[2], head.end(), close
            position = close + 1

    def _body(self, start: int, stop: int) -> str:
        body = self.text[start:stop]
        return _PROPERTY.sub(_blank, body) if "property" in body.lower() else body

    def _variable(self, head: str, start: int, stop: int) -> None:
        names, declared = words_of(head), _TYPE.fullmatch(self._body(start, stop))
        if len(names) != 1:
            raise self.source.error(start, "a variable needs one name, in quotes if it has spaces")
        if declared is None:
            raise self.source.error(
                start, "expected: variable NAME { type discrete [ N ] { STATES }; }"
            )
        (name,), labels = names, tuple(words_of(declared[2]))
        if name in self.declared_at:
            raise self.source.error(start, f"{name} is declared twice")
        if not 0 < len(set(labels)) == len(labels) == int(declared[1]):
            message = (
                f"{name} declares {declared[1]} states but lists {len(set(labels))} different ones"
            )
            raise self.source.error(start + declared.start(1), message)
        if labels not in self.spaces:
            numbered = labels == tuple(map(str, range(len(labels))))
            self.spaces[labels] = Discrete(len(labels) if numbered else labels)
        self.graph.variable(name, self.spaces[labels])
        self.declared_at[name] = start

    def _probability(self, head: str, start: int, stop: int) -> None:
        names = words_of(head)
        if not names or head.strip()[0] + head.strip()[-1] != "()":
            raise self.source.error(start, "expected: probability ( CHILD | PARENTS ) { ... }")
        child, *parents = names
        for name in names:
            if name not in self.declared_at:
                raise self.source.error(start, f"{name} is not declared")
        if child in self.parents or len(set(names)) < len(names):
            raise self.source.error(
                start, f"{child} has two probability blocks, or repeats a variable"
            )
        variables = [self.graph[name] for name in [*parents, child]]
        spaces = [v.space for v in variables if isinstance(v.space, Discrete)]
        self.entries += math.prod(space.size for space in spaces)
        if self.entries > MOST_ENTRIES or len(names) > MOST_CHANNELS:
            message = (
                f"with {child}'s, the tables pass {MOST_ENTRIES:,} entries or {MOST_CHANNELS} axes"
            )
            raise self.source.error(start, message)
        body = self._body(start, stop)
        rows = Rows(self.source, start, [*parents, child], spaces)
        self.graph.add(Conditional(rows.read(body)), *variables)
        self.parents[child] = parents


def read_bif(source: Source) -> FactorGraph:
    """A Conditional for each variable. States named 0, 1, ... become those numbers."""
    return _Reader(source).read()


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else " " * len(match[0])


def _cycle(parents: dict[str, list[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def bif_lines(model: Tabulation) -> Iterator[str]:
    """The network, with a labelled row for each combination of the parents' states."""
    _require_network(model)
    names = list(map(_quoted, model.names))
    labels = [[_quoted(str(label)) for label in space.labels] for space in model.spaces]
    for texts, what in [
        (names, "variables"),
        *zip(labels, (f"states of {n}" for n in names), strict=True),
    ]:
        if len(set(texts)) < len(texts):
            raise ValueError(f"two {what} would have the same name in the file")
    yield "network unknown {\n}"
    for name, states in zip(names, labels, strict=True):
        yield f"variable {name} {{"
        yield f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n}}"
    for entry in model.entries:
        *parents, child = entry.scope
        given = f" | {', '.join(names[v] for v in parents)}" if parents else ""
        yield f"probability ( {names[child]}{given} ) {{"
        rows = np.reshape(entry.table, (-1, len(labels[child]))).tolist()
        for given_states, row in zip(product(*(labels[v] for v in parents)), rows, strict=True):
            key = f"({', '.join(given_states)})" if parents else "table"
            yield f"  {key} {', '.join(map(repr, row))};"
        yield "}"


def _require_network(model: Tabulation) -> None:
    parents: dict[str, list[str]] = {}
    advice = "BIF holds one Conditional for each variable, with no cycle; UAI holds any tables"
    for entry in model.entries:
        *own, child = (model.names[v] for v in entry.scope)
        if not entry.normalised or child in parents or len(set(own)) < len(own):
            raise ValueError(f"{entry.description} does not fit: {advice}")
        parents[child] = own
    if culprits := [name for name in model.names if name not in parents] or _cycle(parents):
        raise ValueError(f"{culprits[0]} does not fit: {advice}")


def _quoted(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    if '"' in text or not text.isprintable():
        raise ValueError(f"BIF cannot hold the name {text!r}: it has no way to escape characters")
    return f'"{text}"'
