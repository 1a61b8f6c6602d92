"""Going uphill from a good guess to a mode of a model with choices."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from lenticulum_core import Choice, Discrete, Factor, GaussianSite, Space
from lenticulum_core.arrays import Array, log_sum_exp
from lenticulum_core.site_factor import SiteFactor
from mycelium.branches.cases import chosen
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import rows_at
from mycelium.results.posterior import Answers

Values = Mapping[Space, Array]


def likeliest(model: Model, answers: Answers) -> Values:
    """Each element's mean or likeliest state, taken alone."""
    beliefs = {s: answers.marginal(s, range(p.size)) for s, p in model.populations.items()}
    return {
        space: belief.log_table().argmax(axis=-1)[:, None] * 1.0
        if isinstance(space, Discrete)
        else belief.moments()[0]
        for space, belief in beliefs.items()
    }


def climb(
    model: Model, values: Values, best: Callable[[Model, Values], Values], rounds: int
) -> tuple[Values, bool]:
    """Take turns: the best continuous values given the switches, then the other way round.

    A mixture is replaced by its components, each to the power of its share of the density there.
    Neither step can lose. ``best`` maximises a model without choices. Returns the last values, and
    whether they stopped rising within so many ``rounds``.
    """
    choices = [(plate, plate.factor) for plate in model.plates if isinstance(plate.factor, Choice)]
    plain = [plate for plate in model.plates if not isinstance(plate.factor, Choice)]
    height = -np.inf
    for _ in range(rounds):
        linear = [part for plate, choice in choices for part in _given(plate, choice, values)]
        values = {**values, **best(_only(model, [*plain, *linear], discrete=False), values)}
        tables = [_table(plate, choice, values) for plate, choice in choices if choice.labelled]
        if any(isinstance(space, Discrete) for space in model.populations):
            values = {**values, **best(_only(model, [*plain, *tables], discrete=True), values)}
        before, height = height, model.log_value(values)
        if before > -np.inf and not height > before + 1e-15 * abs(height):
            return values, True
    return values, False


def _option_logs(plate: Plate, choice: Choice, values: Values) -> Array:
    points = [
        rows_at(values[space], ids) for space, ids in zip(choice.spaces, plate.ids, strict=True)
    ]
    return choice.option_logs(points)


def _table(plate: Plate, choice: Choice, values: Values) -> Plate:
    table = choice.on_switch(_option_logs(plate, choice, values))
    return plate._replace(factor=table, ids=plate.ids[:1])


def _given(plate: Plate, choice: Choice, values: Values) -> list[Plate]:
    if choice.labelled:
        return chosen(
            plate, choice, rows_at(values[choice.spaces[0]], plate.ids[0])[:, 0].astype(int)
        )
    branches, logs = choice.branches() or [], _option_logs(plate, choice, values)
    if not all(site.variances.all() for site in branches):
        return chosen(plate, choice, logs.argmax(axis=-1))
    shares = np.maximum(np.exp(logs - log_sum_exp(logs)[:, None]), 1e-100)
    product = GaussianSite.flat(branches[0].dimension)
    for site, share in zip(branches, shares.T, strict=True):
        product = product.multiply(site.raised(share))
    factor: Factor = SiteFactor(product, choice.spaces, choice.name)
    return [plate._replace(factor=factor)]


def _only(model: Model, plates: list[Plate], *, discrete: bool) -> Model:
    populations = {
        s: p for s, p in model.populations.items() if isinstance(s, Discrete) == discrete
    }
    return Model(populations, [plate for plate in plates if plate.factor.spaces[0] in populations])
