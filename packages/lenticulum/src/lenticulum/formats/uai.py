"""The format of the UAI inference competitions, and its evidence files."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from lenticulum.factors.conditional import Conditional
from lenticulum.factors.table import Table
from lenticulum.formats.tabulation import Tabulation
from lenticulum.formats.text import MOST_CHANNELS, MOST_ENTRIES, Source, weights
from lenticulum_core import Discrete, FormatError
from lenticulum_core.arrays import Array
from lenticulum_core.discrete import MOST_STATES
from mycelium import FactorGraph, Variable


class _Words:
    """A file as words between any white space."""

    def __init__(self, source: Source) -> None:
        self.source, self.words, self.position = source, source.text.split(), 0

    def error(self, position: int, message: str) -> FormatError:
        words = re.finditer(r"\S+", self.source.text)
        word = next(islice(words, position, None), None)
        return self.source.error(word.start() if word else len(self.source.text.rstrip()), message)

    def take(self, count: int, what: str) -> list[str]:
        if self.position + count > len(self.words):
            raise self.error(len(self.words), f"the file ends before {what}")
        self.position += count
        return self.words[self.position - count : self.position]

    def whole(self, what: str, low: int, high: int) -> int:
        (word,) = self.take(1, what)
        if not (word.isascii() and word.isdigit() and len(word) < 20 and low <= int(word) <= high):
            wanted = f"{low:,}" if low == high else f"a whole number from {low:,} to {high:,}"
            raise self.error(self.position - 1, f"{what} must be {wanted}, not {word[:40]!r}")
        return int(word)

    def table(self, count: int, what: str) -> Array:
        values = weights(self.take(count, f"the end of {what}"))
        if math.isnan(values.max()):
            position = self.position - count + int(np.isnan(values).argmax())
            word = self.words[position][:40]
            raise self.error(position, f"{what} holds {word!r}, which is not a finite number >= 0")
        return values

    def finish(self) -> None:
        if self.position < len(self.words):
            word = self.words[self.position][:40]
            raise self.error(self.position, f"{word!r} follows what the counts above declare")


def read_uai(source: Source) -> FactorGraph:
    """Variables are named "0", "1", ... Tables are kept as written, whatever the header says."""
    words, graph = _Words(source), FactorGraph()
    (kind,) = words.take(1, "the word MARKOV or BAYES")
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise words.error(0, f"a UAI file starts with MARKOV or BAYES, not {kind[:40]!r}")
    count = words.whole("the number of variables", 0, 2**31)
    sizes = [words.whole(f"the size of variable {v}", 1, MOST_STATES) for v in range(count)]
    if sum(sizes) > MOST_ENTRIES:
        raise words.error(2, f"the variables have more than {MOST_ENTRIES:,} states in all")
    spaces = {size: Discrete(size) for size in set(sizes)}
    variables = [graph.variable(str(v), spaces[size]) for v, size in enumerate(sizes)]
    scopes = []
    for index in range(words.whole("the number of tables", 0, 2**31)):
        arity = words.whole(
            f"the number of variables of table {index}", 0, MOST_CHANNELS * bool(count)
        )
        scopes.append(
            [words.whole(f"a variable of table {index}", 0, count - 1) for _ in range(arity)]
        )
    for index, scope in enumerate(scopes):
        shape = [sizes[v] for v in scope]
        if math.prod(shape) > MOST_ENTRIES:
            message = f"table {index} would have more than {MOST_ENTRIES:,} entries"
            raise words.error(words.position, message)
        length = words.whole(f"the length of table {index}", *(math.prod(shape),) * 2)
        table = words.table(length, f"table {index}").reshape(shape)
        if not scope and not count:
            raise words.error(words.position - 1, "a table needs a model with a variable")
        if not scope:  # a constant, which only scales the evidence
            scope, table = [0], np.full(sizes[0], table)
        conditional = kind.upper() == "BAYES" and table.max() <= 1 and _sums_to_one(table)
        graph.add(
            Conditional(table) if conditional else Table(table), *(variables[v] for v in scope)
        )
    words.finish()
    return graph


def _sums_to_one(table: Array) -> bool:
    return bool(np.abs(table.sum(axis=-1) - 1).max() < 1e-12)


def read_evidence(source: Source, graph: FactorGraph) -> None:
    """Observe ``count variable state ...``, which older files put after a count of samples.

    Variables are numbered in the order of their declaration.
    """
    words, variables = _Words(source), list(graph.handles().values())
    if not words.words:
        raise source.error(0, "the file is empty; no evidence is written as 0")
    if len(words.words) % 2 == 0:
        first = words.words[0]
        words.whole(
            f"the count {first[:40]!r} does not match the pairs; as a count of samples it", 1, 1
        )
    seen: dict[Variable, int] = {}
    for _ in range(words.whole("the number of observed variables", 0, 2**31)):
        variable = variables[words.whole("an observed variable", 0, len(variables) - 1)]
        assert isinstance(variable.space, Discrete)
        state = words.whole(f"the state of variable {variable.name}", 0, variable.space.size - 1)
        if seen.setdefault(variable, state) != state:
            raise words.error(words.position - 1, f"variable {variable.name} is given two states")
        graph.observe(variable, variable.space.labels[state])
    words.finish()


def uai_lines(model: Tabulation) -> Iterator[str]:
    """The model, with variables and states numbered."""
    children = sorted(entry.scope[-1] for entry in model.entries if entry.normalised)
    bayes = children == list(range(len(model.names))) and len(children) == len(model.entries)
    yield "BAYES" if bayes else "MARKOV"
    yield str(len(model.names))
    yield " ".join(str(space.size) for space in model.spaces)
    yield str(len(model.entries))
    for entry in model.entries:
        yield " ".join(map(str, [len(entry.scope), *entry.scope]))
    for entry in model.entries:
        yield f"\n{entry.table.size}"
        for row in entry.table.reshape(-1, entry.table.shape[-1]).tolist():
            yield " ".join(map(repr, row))


def evidence_lines(model: Tabulation) -> Iterator[str]:
    """The observations."""
    yield " ".join([str(len(model.evidence)), *(f"{v} {s}" for v, s in model.evidence.items())])
