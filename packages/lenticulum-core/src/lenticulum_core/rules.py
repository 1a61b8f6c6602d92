"""Operations on two beliefs, with one rule for each pair of types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from lenticulum_core.beliefs.base import Belief
from lenticulum_core.errors import NoRuleError
from lenticulum_core.spaces import common_space

Result = TypeVar("Result")
Rule = TypeVar("Rule", bound=Callable[..., Any])


class PairOperation(Generic[Result]):
    """A function of two beliefs that any package may extend::

        @combine.register(MyBelief, GaussianBelief)
        def _(mine, gaussian): ...

    The rule for the nearest base classes applies, and among equally near ones the earliest.
    A symmetric operation needs a rule in one order only.
    """

    def __init__(self, name: str, doc: str, *, symmetric: bool) -> None:
        self.__name__ = name
        self.__doc__ = doc
        self._symmetric = symmetric
        self._rules: dict[tuple[type, type], Callable[..., Result]] = {}
        self._chosen: dict[tuple[type, type], tuple[Callable[..., Result], bool]] = {}

    def register(self, first: type, second: type) -> Callable[[Rule], Rule]:
        """A decorator that makes a function the rule for this pair of types."""

        def add(rule: Rule) -> Rule:
            self._rules[first, second] = rule
            self._chosen.clear()
            return rule

        return add

    def __call__(self, a: object, b: object, /) -> Result:
        pair = type(a), type(b)
        if pair not in self._chosen:
            self._chosen[pair] = self._choose(*pair) or self._refuse(a, b)
        rule, swapped = self._chosen[pair]
        return rule(b, a) if swapped else rule(a, b)

    def _choose(self, first: type, second: type) -> tuple[Callable[..., Result], bool] | None:
        matches = [
            (mine.__mro__.index(a) + theirs.__mro__.index(b), age, swapped, rule)
            for age, ((a, b), rule) in enumerate(self._rules.items())
            for swapped, mine, theirs in [(False, first, second), (True, second, first)]
            if a in mine.__mro__ and b in theirs.__mro__ and (self._symmetric or not swapped)
        ]
        if not matches:
            return None
        *_, swapped, rule = min(matches)
        return rule, swapped

    def _refuse(self, a: object, b: object) -> NoReturn:
        if not (isinstance(a, Belief) and isinstance(b, Belief)):
            given = b if isinstance(a, Belief) else a
            raise TypeError(f"{self.__name__} takes beliefs, not {type(given).__name__}")
        common_space(a.space, b.space)
        known = ", ".join(f"({x.__name__}, {y.__name__})" for x, y in self._rules)
        raise NoRuleError(
            f"{self.__name__} has no rule for {type(a).__name__} and {type(b).__name__}. "
            f"Use project() on one, or add a rule with @{self.__name__}.register. "
            f"It has rules for {known}."
        )
