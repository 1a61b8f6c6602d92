"""What all results share: finding variables by name or handle, and laying them out as tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from lenticulum_core import LenticulumError
from mycelium.graphs.registers import Names, handle_for, resolve
from mycelium.graphs.variables import Variable
from mycelium.results.display import element_texts, html_table
from mycelium.results.frames import Columns, to_frame

_SHOWN = 3  # elements of each variable, in a notebook


class ByVariable(ABC):
    """Finds the variables that a graph had at one moment."""

    _heading: str  # of the column in which a notebook shows the first elements

    def __init__(self, owner: object, names: Names) -> None:
        self._owner = owner
        self._names = names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def to_frame(self, *variables: Variable | str) -> Any:
        """A pandas data frame of some variables, or of all: a row for each coordinate or state."""
        return to_frame([(own, self._columns(own)) for own in self._chosen(variables)])

    @abstractmethod
    def _columns(self, handle: Variable) -> Columns:
        """What the result says about each element."""

    def _texts(self, handle: Variable) -> list[str]:
        return element_texts(self._columns(handle))

    def _repr_html_(self) -> str:
        rows = (
            (name, own.space, own.shape, self._glimpse(name)) for name, own in self._names.items()
        )
        header = ("variable", "space", "shape", self._heading)
        return html_table(repr(self)[1:-1], header, rows, len(self._names))

    def _glimpse(self, name: str) -> str:
        whole = self._names.remaining(name)
        few = whole.ids()[:_SHOWN]
        try:
            texts = self._texts(Variable(whole.owner, whole.declaration, (len(few),), few))
        except LenticulumError as error:  # the other variables are still worth showing
            return str(error)
        return ", ".join(texts + ["…"] * (whole.size > _SHOWN))

    def _chosen(self, variables: Sequence[Variable | str]) -> list[Variable]:
        """A name stands for what has not been forgotten of its variable."""
        handles = [handle_for(own, self._owner, self._names) for own in variables or self._names]
        pairs = zip(variables or self._names, handles, strict=True)
        return [self._names.remaining(own) if isinstance(own, str) else h for own, h in pairs]

    def _resolve(self, variable: Variable | str) -> Variable:
        if not (isinstance(variable, Variable) and variable.owner == self._owner):
            return resolve(variable, self._owner, self._names)
        handle = self._names.placed(variable)
        if not self._names.knows(variable):
            raise ValueError(f"{handle.name} was declared after this result; infer again")
        return handle
