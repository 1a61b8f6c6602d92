"""Rewriting factors, given what is known or assumed about them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from lenticulum_core import (
    Choice,
    ContradictionError,
    Factor,
    GaussianSite,
    LinearisedFactor,
    Reads,
    Space,
)
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of, join, log_sum_exp
from lenticulum_core.mixtures.messages import columns_of
from lenticulum_core.nonlinear.given import Given
from lenticulum_core.site_factor import SiteFactor
from mycelium.graphs.model import Model, Plate, meetings
from mycelium.graphs.variables import as_array, rows_at


def given_data(model: Model) -> Model:
    """The same model, in which no choice has an observed switch, nor a channel of data.

    What is left of one whose continuous channels are all observed is a table on its switch.
    """
    plates: list[Plate] = []
    met = cache(lambda space: meetings(model.plates, space, model.populations[space].size))
    for plate in model.plates:
        choice = plate.factor.as_choice()
        for part in (
            [plate] if choice is None else _split(model, plate._replace(factor=choice), choice)
        ):
            if isinstance(part.factor, Choice):
                plates += _with_leaves(model, part, part.factor, met)
            else:
                plates += _specialised(model, part, met) if part.factor.output else [part]
    return model._replace(plates=plates)


def chosen(plate: Plate, choice: Choice, codes: Integers) -> list[Plate]:
    """The plates that remain when each factor takes the option with its code."""
    return [
        part_of(option_of(plate, choice, k), np.flatnonzero(codes == k)) for k in np.unique(codes)
    ]


def option_of(plate: Plate, choice: Choice, code: int) -> Plate:
    """The plate in which every factor is one of the options."""
    ids = tuple(plate.ids[at] for at in choice.wires(code))
    return plate._replace(factor=choice.options[code], ids=ids)


def part_of(plate: Plate, positions: Integers) -> Plate:
    """Some of a plate's factors, in order."""
    if len(positions) == plate.size:
        return plate
    calls = plate.calls if isinstance(plate.calls, int) else plate.calls[positions]
    ids = tuple(as_array(own)[positions] for own in plate.ids)
    return Plate(plate.factor.take(positions), ids, (len(positions),), calls)


def data_of(model: Model, plate: Plate) -> list[Array]:
    """For each channel, (factors, coordinates), with NaN where there are none."""
    pools = [(model.populations[space].values, space) for space in plate.factor.spaces]
    return [
        np.full((plate.size, space.width), np.nan) if values is None else rows_at(values, ids)
        for (values, space), ids in zip(pools, plate.ids, strict=True)
    ]


def _by_pattern(plate: Plate, flags: Mask) -> Iterator[tuple[Plate, Mask]]:
    """The parts of a plate that agree in every row of ``flags`` (flags, factors)."""
    keys = np.packbits(flags, axis=0).T.copy().view(f"V{-(-len(flags) // 8)}").ravel()
    for first in [0] if all_of(flags == flags[:, :1]) else np.unique(keys, return_index=True)[1]:
        yield (
            part_of(plate, np.flatnonzero((flags == flags[:, first, None]).all(axis=0))),
            flags[:, first],
        )


def _leaves(model: Model, plate: Plate, met: Callable[[Space], Integers]) -> Mask:
    """Which factors have an output that is unobserved, and meets no other."""
    output = plate.factor.channels.index(plate.factor.output or "")
    alone = met(plate.factor.spaces[output])[as_array(plate.ids[output])] == 1
    return np.asarray(np.isnan(data_of(model, plate)[output]).all(axis=1) & alone)


def _with_leaves(
    model: Model, plate: Plate, choice: Choice, met: Callable[[Space], Integers]
) -> Iterator[Plate]:
    """Let the options of a choice know of outputs that lead nowhere."""
    code = next((k for k, o in enumerate(choice.options) if o.output and not o.exact), None)
    if code is None:
        yield plate
        return
    for part, (barren,) in _by_pattern(
        plate, _leaves(model, option_of(plate, choice, code), met)[None]
    ):
        assert isinstance(part.factor, Choice)
        options = [option.as_leaf() for option in part.factor.options]
        yield part._replace(factor=part.factor.with_options(options)) if barren else part


def _specialised(model: Model, plate: Plate, met: Callable[[Space], Integers]) -> Iterator[Plate]:
    """Let a factor make use of its data, and of outputs that lead nowhere."""
    factor, missing = plate.factor, [np.isnan(values) for values in data_of(model, plate)]
    leaf = _leaves(model, plate, met)
    for part, (*known, barren) in _by_pattern(
        plate, np.array([*(~m.any(axis=1) for m in missing), leaf])
    ):
        data = {
            name: v
            for name, v, k in zip(factor.channels, data_of(model, part), known, strict=True)
            if k
        }
        if simpler := part.factor.given(data):
            kept = tuple(part.ids[factor.channels.index(name)] for name in simpler[1])
            yield part._replace(factor=simpler[0], ids=kept)
        else:
            yield part._replace(factor=part.factor.as_leaf()) if barren else part


def _split(model: Model, plate: Plate, choice: Choice) -> Iterator[Plate]:
    known = np.array([~np.isnan(values).any(axis=1) for values in data_of(model, plate)])
    if choice.branches() is None:  # only a linear choice can be made into a table
        given = known[choice.labelled :]
        flat = not any(space.curved for space in choice.spaces)
        given &= ~given.all(axis=0) & (flat and all(map(_takes_data, choice.options)))
    for part, mask in _by_pattern(plate, known):
        assert isinstance(part.factor, Choice)
        data = data_of(model, part)
        if choice.labelled and mask[0]:
            yield from chosen(part, part.factor, data[0][:, 0].astype(int))
        elif all_of(mask[choice.labelled :]):
            yield from _tabulated(model, part, part.factor, join(data[choice.labelled :], 1))
        else:
            yield _substituted(part, part.factor, data, mask.tolist()) if any_of(mask) else part


def _takes_data(option: Factor) -> bool:
    linear = option.reads is Reads.NOTHING and isinstance(
        next(iter(option.sites() or ()), None), GaussianSite
    )
    return linear or isinstance(option, LinearisedFactor)


def _given(
    option: Factor, columns: Integers, values: Array, spaces: tuple[Space, ...], name: str
) -> Factor:
    if isinstance(option, LinearisedFactor):
        return Given(option, columns, values, spaces)
    (site,) = option.sites() or ()
    assert isinstance(site, GaussianSite)
    return SiteFactor(site.fix(columns, values), spaces, name)


def _substituted(plate: Plate, choice: Choice, data: list[Array], known: list[bool]) -> Plate:
    skip = int(choice.labelled)
    columns = np.concatenate(
        [own for own, k in zip(columns_of(choice.spaces[skip:]), known[skip:], strict=True) if k]
    )
    values = join([own for own, k in zip(data, known, strict=True) if k], 1)
    left = [channel for channel, k in enumerate(known) if not k]
    spaces = tuple(choice.spaces[channel] for channel in left)
    options = [
        _given(option, columns, values, spaces[skip:], choice.name) for option in choice.options
    ]
    factor = Choice(
        options, tuple(choice.channels[c] for c in left), labelled=choice.labelled
    ).replace(spaces=spaces)
    return plate._replace(factor=factor, ids=tuple(plate.ids[channel] for channel in left))


def _tabulated(model: Model, plate: Plate, choice: Choice, points: Array) -> Iterator[Plate]:
    """An exact row that the data satisfy has infinite density, and beats any branch without one."""
    branches = choice.branches() or ()
    logs = np.stack([site.log_value(points) for site in branches], axis=-1)
    orders = np.stack(
        np.broadcast_arrays(*((site.variances == 0).sum(axis=-1) for site in branches)), axis=-1
    )
    orders = np.where(logs > -np.inf, orders, -1)
    highest = orders.max(axis=-1)
    if any_of(highest < 0):
        raise ContradictionError(
            f"the data break every case of {model.describe(plate, int(highest.argmin()))}. "
            "Correct them, or allow for noise."
        )
    logs = np.where(orders == highest[:, None], logs, -np.inf)
    if choice.labelled:
        factor = choice.on_switch(logs)
    else:
        constant = GaussianSite.flat(choice.spaces[0].dimension).scaled(log_sum_exp(logs))
        factor = SiteFactor(constant, choice.spaces[:1], choice.name)
    yield plate._replace(factor=factor, ids=plate.ids[:1])
    if len(infinite := np.flatnonzero(highest > 0)):  # kept so that the evidence is refused
        part = part_of(plate, infinite)
        yield from chosen(part, choice.take(infinite), orders[infinite].argmax(axis=-1))
