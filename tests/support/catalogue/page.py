"""Writes docs/rules.md by running every operation. From tests/: python -m support.catalogue.page"""

from functools import cache
from itertools import groupby
from pathlib import Path

import lenticulum as ln
from support.catalogue.operations import OPERATIONS
from support.catalogue.specimens import SCALARS

PAGE = Path(__file__).parents[3] / "docs" / "rules.md"

# What a message may say, and the letter for that. The first that it says is its remedy.
REMEDIES = {
    "project(": "p",
    "SampleBelief(belief.sample(": "s",
    "pushforward(1, belief)": "r",
    "Probit and Switch": "d",
    "space=": "m",
    "prior": "i",
    "Condition on a belief with some spread": "w",
    "Combine the other beliefs": "c",
    "infer(graph)": "g",
}
_TYPES = {
    "TrivialBelief": "Trivial",
    "DiracBelief": "Dirac",
    "GaussianBelief": "Gaussian",
    "CategoricalBelief": "Categorical",
    "BernoulliBelief": "Categorical",
    "SampleBelief": "Sample",
    "MixtureBelief": "Mixture",
    "TangentGaussian": "Tangent",
    "Gamma": "Family",
    "Beta": "Family",
    "DensityBelief": "scipy",
    "KernelDensity": "Kernel",
}
_HEAD = """\
# Which operation takes which belief

This page is written by running each operation on a belief of each type, and the tests compare each
result with brute force. To write it again, run `python -m support.catalogue.page` in `tests/`.

A cell gives the type of the result. *Tangent* is a `TangentGaussian`, here on `Angle()` or `SE2()`.
*Family* is a `Gamma` or a `Dirichlet`, *scipy* comes from `as_belief`, and *Kernel* from `kde`. A
*density* has no closed family: see [beliefs](beliefs.md#densities-without-a-family).

A letter is a refusal, and stands for the remedy that its message names first:

| | error | remedy |
|---|---|---|
| (p) | `NoRuleError` | `project(belief)` stands a Gaussian in |
| (s) | `NoRuleError` | `SampleBelief(belief.sample(rng, n))` stands samples in |
| (r) | `NoRuleError` | `pushforward(1, belief)` restates a belief about numbers on `Real` |
| (d) | `NoRuleError` | numbers and states meet through a `Probit` or a `Switch` |
| (m) | `NoRuleError` | make the belief on the other's space, with `space=` |
| (w) | `NoRuleError` | condition on a Gaussian, since no sample has exactly that value |
| (c) | `NoRuleError` | combine the other beliefs, since a zero cannot be divided out |
| (g) | `NoRuleError` | `infer(graph)` gives the whole belief |
| (i) | `ImproperBeliefError` or `NoRuleError` | a flat belief needs a prior first |

In the calls, `linear` is a `LinearGaussian`, `function` a `Function` of `curve`, `table` a
`Conditional`, `switch` a `Switch` of two linear factors, and `simulator` a `Simulator`. `x0` is a
Gaussian, `exp` is the bijection, and `mode(a)` is `most_probable` of a graph with the one factor
`Prior(a)`. These are factors on their own; a graph projects where it must, so it takes more.
"""


@cache
def outcome(index, names):
    """What operation number ``index`` gives, or the error with which it refuses."""
    operation = OPERATIONS[index]
    try:
        return operation(*(operation.specimens[name].belief for name in names))
    except (ln.NoRuleError, ln.ImproperBeliefError) as error:
        return error


def remedies(error):
    """The letters of those that a message names, in its order."""
    named = sorted((str(error).find(words), letter) for words, letter in REMEDIES.items())
    return [letter for position, letter in named if position >= 0]


def _cell(result):
    if isinstance(result, Exception):
        return f"({remedies(result)[0]})"
    if not isinstance(result, ln.Belief):
        return "number"
    return _TYPES.get(type(result).__name__, "density")


def _table(corner, rows):
    lines = [[corner, *SCALARS], ["---"] * (len(SCALARS) + 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _of_one():
    return [
        [operation.row, f"`{operation.call}`", *(_cell(outcome(i, (a,))) for a in SCALARS)]
        for i, operation in enumerate(OPERATIONS)
        if operation.arity == 1
    ]


def _of_two(index):
    rows = [[f"**{a}**", *(_cell(outcome(index, (a, b))) for b in SCALARS)] for a in SCALARS]
    return _table("a ↓ b →", rows)


def text():
    """The whole page. Calls whose tables agree share one."""
    singles = [[f"{row}: {call}", *cells] for row, call, *cells in _of_one()]
    parts = [_HEAD.rstrip(), "## One belief", _table("a →", singles)]
    pairs = [i for i, operation in enumerate(OPERATIONS) if operation.arity == 2]
    for row, indices in groupby(pairs, lambda i: OPERATIONS[i].row):
        parts.append(f"## Two beliefs: {row}")
        for table, same in groupby(indices, _of_two):
            parts += [", ".join(f"`{OPERATIONS[i].call}`" for i in same), table]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
