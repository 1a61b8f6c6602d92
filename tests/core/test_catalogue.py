"""Each operation, in each polarity and on each type, is right or names a remedy that works."""

from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np
import pytest

import lenticulum as ln
from support.catalogue import page
from support.catalogue.operations import OPERATIONS, Quotient, alone, flat
from support.catalogue.specimens import Law

REFUSALS = (ln.NoRuleError, ln.ImproperBeliefError)
PROBES = np.array([0.6, 0.9, 1.3])


@cache
def sampled(belief):
    return ln.SampleBelief(belief.sample(0, 8))


def as_angle(belief):
    return ln.Gaussian(float(belief.mean), var=float(belief.var), space=ln.Angle())


def with_prior(belief):
    return ln.combine(belief, ln.Normal(1, var=0.1))


CONVERSIONS = {
    "p": [ln.project],
    "s": [sampled, lambda belief: ln.project(sampled(belief))],
    "r": [lambda belief: ln.pushforward(1, belief)],
    "d": [lambda belief: ln.Probit().message("y", x=ln.project(sampled(belief)))],
    "m": [as_angle, sampled],
    "i": [with_prior],
    "w": [ln.project],
    "g": [lambda belief: ln.project(ln.infer(alone(belief))["x"])],
    "c": [lambda belief: ln.TrivialBelief()],
}


def remedy_works(operation, beliefs, error, steps=3):
    """Whether doing as the messages say, to one belief or to both, leads to an answer."""
    changes = [change for letter in page.remedies(error) for change in CONVERSIONS[letter]]
    later = []
    for chosen in filter(any, product([*changes, None], repeat=len(beliefs))):
        with suppress(*REFUSALS):
            changed = [f(b) if f else b for f, b in zip(chosen, beliefs, strict=True)]
            try:
                operation(*changed)
                return True
            except REFUSALS as again:
                later.append((changed, again))
    return steps > 1 and any(remedy_works(operation, *state, steps - 1) for state in later)


def tolerance(operation, names):
    """In standard deviations. Draws, and a line in place of a curve, are not exact."""
    if operation.row in ("marginalisation", "conditioning"):
        return 0.06
    if operation.call.startswith("function"):
        return 0.15
    if names == ("Kernel", "Kernel") and operation.row in ("identification", "fusion"):
        return 0.15  # the samples of one are weighed by the other, and there are only twelve
    drawn = "Sample" in names and operation.row in ("addition", "kernel")
    return 0.1 if drawn or "simulator" in operation.call else 2e-3


def check_shape(result, points, expected):
    logs = ln.belief_logdensity(result, points) - np.log(expected)
    assert np.ptp(logs) < 5e-3


def check_quotient(result, above, below):
    if not above.density:
        check(result, Law(above.points, above.masses / below.at(above.points)), 1e-9)
    else:
        points = PROBES if below.density else below.points
        check_shape(result, points, above.at(points) / below.at(points))


def check(result, expected, within):
    if isinstance(expected, Quotient):
        check_quotient(result, *expected)
    elif expected is None:
        assert not ln.isproper(result)
    elif not isinstance(expected, Law):
        assert result == pytest.approx(expected, abs=max(within, 0.01))
    elif not ln.isproper(result):  # a likelihood, which a flat prior makes a distribution
        seen = np.flatnonzero(expected.masses > expected.masses.max() / 10)
        check_shape(result, expected.points[seen], expected.masses[seen])
    else:
        mean, var = expected.moments()
        unit = np.sqrt(var) + 1e-9
        assert np.all(np.abs(result.mean - mean) <= within * unit), (result.mean, mean)
        assert np.all(np.abs(result.std - np.sqrt(var)) <= within * unit), (result.var, var)


@pytest.mark.parametrize("index", range(len(OPERATIONS)), ids=[o.call for o in OPERATIONS])
def test_it_is_right_or_names_a_remedy(index):
    operation, answered = OPERATIONS[index], 0
    for names in operation.cases():
        beliefs, laws = zip(*(operation.specimens[name] for name in names), strict=True)
        try:
            result = page.outcome(index, names)
            if isinstance(result, ln.ImproperBeliefError):
                assert any(law is None or flat(law) for law in laws), result
            if isinstance(result, Exception):
                assert remedy_works(operation, beliefs, result), result
            else:
                assert len(repr(result)) < 300
                check(result, operation.oracle(*laws), tolerance(operation, names))
                answered += 1
        except Exception as error:
            error.add_note(f"with {names}")
            raise
    assert answered


def test_the_page_of_rules_is_current():
    assert page.PAGE.read_text("utf-8") == page.text(), page.__doc__


def test_a_density_on_data_does_not_stop_the_search_for_a_mode():
    g = alone(OPERATIONS[0].specimens["scipy"].belief)
    y = g.variable("y")
    g.add(ln.LinearGaussian(2, var=1), g["x"], y)
    g.observe(g["x"], 1.5)
    assert ln.most_probable(g)[y] == pytest.approx(3)
