"""A Gaussian chain that runs live, one reading at a time."""

from __future__ import annotations

import math
import operator
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import ArrayLike

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum_core import Belief, GaussianBelief, ImproperBeliefError, TrivialBelief
from lenticulum_core.arrays import Array

if TYPE_CHECKING:
    from lenticulum.streaming.steps import Given


class _Moment(NamedTuple):
    """One step within the lag: all that is needed to run it again."""

    link: Given | None
    readings: tuple[Given, ...]
    after: Array


class Stream:
    """x[t] = step(x[t−1]) and y[t] = reading(x[t]), in memory that does not grow with t.

    ``start`` is a belief about the first state, the one that the first update reads; None is flat.
    The last ``lag`` states before the newest can still be smoothed, and take late readings.
    A call that raises leaves the stream as it was.
    """

    def __init__(
        self,
        step: LinearGaussian,
        reading: LinearGaussian,
        start: Belief | None = None,
        lag: int = 0,
    ) -> None:
        from lenticulum.streaming.steps import Stepper  # loads numba

        if operator.index(lag) < 0:
            raise ValueError(f"lag is {lag}; it cannot be negative")
        self.lag, self.count = int(lag), 0
        self._stepper = Stepper(step, reading, None if isinstance(start, TrivialBelief) else start)
        self._newest = self._stepper.start
        self._window: deque[_Moment] = deque(maxlen=self.lag + 1)

    def update(
        self,
        y: ArrayLike | None,
        *,
        step: LinearGaussian | None = None,
        reading: LinearGaussian | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        """Move to the next state and read it. NaN marks a gap, and None a step with no reading.

        ``step`` and ``reading`` replace the stream's own for this update, and ``offset`` is an
        input that is added to the new state. The first update reads the start, and takes no step.
        """
        stepper, before = self._stepper, self._newest
        link, seen = stepper.link(step, offset), stepper.reading(reading, y)
        taken = link if self.count else None
        self._newest = stepper.advance(before, taken, seen)
        self._window.append(_Moment(taken, (seen,), self._newest))
        self.count += 1

    def late(self, y: ArrayLike, age: int, *, reading: LinearGaussian | None = None) -> None:
        """Take one more reading of the state ``age`` steps before the newest."""
        if not 0 <= operator.index(age) < len(self._window):
            raise ValueError(
                f"a reading of age {age} is outside the stream's memory: its lag is {self.lag}, "
                f"and it has taken {self.count:,} updates"
            )
        stepper, window = self._stepper, list(self._window)
        index, seen = len(window) - 1 - age, stepper.reading(reading, y)
        state = stepper.advance(window[index].after, None, seen)
        window[index] = window[index]._replace(
            readings=(*window[index].readings, seen), after=state
        )
        for later in range(index + 1, len(window)):
            link, readings, _ = window[later]
            state = stepper.run(state, link, readings)
            window[later] = _Moment(link, readings, state)
        self._window, self._newest = deque(window, self.lag + 1), state

    @property
    def state(self) -> GaussianBelief:
        """The belief about the newest state; before any update, the start."""
        return self._stepper.belief(self._newest)

    @property
    def smoothed(self) -> GaussianBelief:
        """The states within the lag given all the readings so far, oldest first: up to lag + 1."""
        stepper, states = self._stepper, []
        future = stepper.flat  # the likelihood of the later readings
        for link, readings, after in reversed(self._window):
            states.append(stepper.advance(after, None, stepper.as_reading(future)))
            if link is not None and len(states) < len(self._window):
                future = stepper.retreat(stepper.run(future, None, readings), link)
        return stepper.beliefs(states[::-1])

    @property
    def log_evidence(self) -> float:
        """The log-probability of all the readings so far. Raises where that is undefined."""
        total = self._stepper.log_evidence(self._newest)
        if not math.isfinite(total):
            raise ImproperBeliefError(
                "the evidence is undefined: the readings leave a direction of some state free, or "
                "an exact one repeats what was known. Give the start a prior, or allow for noise."
            )
        return total

    def forecast(self, steps: int, *, offset: ArrayLike | None = None) -> Forecast:
        """The states and readings of the next updates. ``offset`` is one input, or one each."""
        if operator.index(steps) < 0:
            raise ValueError(f"cannot forecast {steps} steps")
        stepper, state, states = self._stepper, self._newest, []
        inputs = (
            [None] * steps if offset is None else stepper.space.encode(offset, (steps,), "offset")
        )
        for ahead, own in enumerate(inputs):
            link = stepper.link(None, own) if self.count + ahead else None
            states.append(state := stepper.run(state, link, ()))
        beliefs = stepper.beliefs(states)
        return Forecast(beliefs, stepper.readings_of(beliefs))

    def __repr__(self) -> str:
        return f"<Stream in {self._stepper.space} after {self.count:,} updates, lag {self.lag}>"


class Forecast(NamedTuple):
    """Beliefs with a batch axis for the steps ahead."""

    states: Belief
    readings: Belief
