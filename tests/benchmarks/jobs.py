"""The inputs of every benchmark, made from a seed, so that each side gets the same numbers.

Peers run in environments of their own, so this module needs nothing but numpy.
"""

import csv
import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA = Path(__file__).parents[3] / "shared/data"
# Up to five leaves chosen at random, each with the number of its state in one draw of the network.
EVIDENCE = {
    "alarm": {"HRBP": 1, "HRSAT": 2, "MINVOL": 2, "EXPCO2": 3, "BP": 0},
    "andes": {"SNode_68": 0, "SNode_123": 1, "SNode_151": 0, "SNode_155": 0, "TRY26": 1},
    "barley": {"s2225": 0, "slt22": 2, "s2528": 0, "tkv": 2, "spndx": 3},
    "diabetes": {"bg_24": 4, "cho_24": 16},
    "water": {"CKND_12_45": 1, "CKNN_12_45": 1, "CKNI_12_45": 2, "CNON_12_45": 1, "CNOD_12_45": 0},
    "munin1": {
        "R_APB_MUPINSTAB": 0,
        "R_APB_QUAN_MUPDUR": 9,
        "R_MEDD2_CV_EW": 15,
        "R_APB_SPONT_NEUR_DISCH": 0,
        "R_APB_QUAN_MUPAMP": 10,
    },
    "child": {"GruntingReport": 0, "LowerBodyO2": 0, "LVHreport": 0, "XrayReport": 2, "RUQO2": 1},
    "hailfinder": {"WindAloft": 0, "MeanRH": 2, "SfcWndShfDis": 5, "MvmtFeatures": 0, "R5Fcst": 2},
    "pathfinder": {"F103": 0, "F76": 1, "F75": 0, "F19": 0, "F71": 1},
}


class Smoother(NamedTuple):
    """x₀ ~ N(0, I), x' = A·x + N(0, Q), y = H·x + N(0, R). Rows of y are missing at random."""

    A: np.ndarray
    Q: np.ndarray
    H: np.ndarray
    R: np.ndarray
    y: np.ndarray


def smoother(state, obs, steps, varying=False, series=None, seed=0):
    """Dense matrices, with a leading axis of time if ``varying``; 10% of the readings missing."""
    rng = np.random.default_rng(seed)
    lead = (steps,) if varying else ()

    def covariance(size):
        root = rng.standard_normal((*lead, size, size))
        return root @ np.swapaxes(root, -1, -2) / size + 0.5 * np.eye(size)

    turn = np.linalg.qr(rng.standard_normal((*lead, state, state)))[0]
    y = rng.standard_normal((*([series] if series else []), steps, obs)) * 2
    y[rng.random(y.shape[:-1]) < 0.1] = np.nan
    H = rng.standard_normal((*lead, obs, state))
    return Smoother(0.95 * turn, covariance(state), H, covariance(obs), y)


class Field(NamedTuple):
    """Scalars read with variance 1, and joined in pairs by differences of variance 0.5."""

    first: np.ndarray
    second: np.ndarray
    y: np.ndarray


def grid(side, seed=0):
    cells = np.arange(side * side).reshape(side, side)
    first = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    second = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    return Field(first, second, np.random.default_rng(seed).standard_normal(side * side))


def walk(steps, seed=0):
    y = np.random.default_rng(seed).standard_normal(steps).cumsum()
    return Field(np.arange(steps - 1), np.arange(1, steps), y)


def spread_sample(size, count=40):
    """The positions at which sides that cannot afford every variance are compared."""
    return np.random.default_rng(1).choice(size, min(count, size), replace=False)


class Network(NamedTuple):
    path: Path
    evidence: dict


def network(name):
    (path,) = DATA.glob(f"bif/{name}.bif*")
    return Network(path, EVIDENCE.get(name, {}))


class Hmm(NamedTuple):
    start: np.ndarray
    step: np.ndarray
    emission: np.ndarray
    y: np.ndarray


def hmm(states, steps, symbols=20, seed=0):
    rng = np.random.default_rng(seed)
    start, *step = rng.dirichlet(np.ones(states), states + 1)
    emission = rng.dirichlet(np.ones(symbols), states)
    return Hmm(
        start, (np.array(step) + np.eye(states)) / 2, emission, rng.integers(symbols, size=steps)
    )


class Mrf(NamedTuple):
    """Log-potentials on a grid, with a table of its own for each edge."""

    first: np.ndarray
    second: np.ndarray
    unary: np.ndarray
    pairwise: np.ndarray
    maximise: bool


def mrf(side, states, maximise=False, seed=0):
    rng, (first, second, _) = np.random.default_rng(seed), grid(side)
    unary, pairwise = (
        rng.normal(size=(side**2, states)),
        rng.normal(size=(len(first), states, states)),
    )
    # Numbers that float32 holds exactly, so that every side starts from the same ones.
    unary, pairwise = (a.astype(np.float32).astype(float) for a in (unary, 0.5 * pairwise))
    return Mrf(first, second, unary, pairwise, maximise)


class Code(NamedTuple):
    checks: np.ndarray
    ratios: np.ndarray


def ldpc(length, seed=0):
    """A (3, 6) code, too noisy to decode so that no side stops early."""
    rng = np.random.default_rng(seed)
    checks = np.concatenate([rng.permutation(length) for _ in range(3)]).reshape(-1, 6)
    return Code(checks, 2 * rng.normal(1, 1.0, length))


class History(NamedTuple):
    """Games for skills of σ = 1.6, β = 1 and γ = 0.01 a day, with 23% draws."""

    first: np.ndarray
    second: np.ndarray
    outcome: np.ndarray
    day: np.ndarray


def football(games):
    with gzip.open(DATA / "matches/football_results.csv.gz", "rt", encoding="utf-8") as file:
        date, home, away, scored, conceded = np.array(list(csv.reader(file))[1:][:games]).T[:5]
    outcome = np.sign(scored.astype(int) - conceded.astype(int))
    return History(home, away, outcome, date.astype("datetime64[D]").astype(float))


def history(games, seed=0):
    """A hundred games for each player, against anyone, over ten years."""
    rng, players = np.random.default_rng(seed), max(games // 50, 6)
    first, skill = rng.integers(players, size=games), rng.normal(0, 1.6, players)
    second = (first + rng.integers(1, players, games)) % players
    lead = skill[first] - skill[second] + rng.normal(0, 2**0.5, games)
    outcome = np.sign(lead) * (np.abs(lead) > 0.41)
    return History(first, second, outcome, np.sort(rng.integers(3650, size=games)).astype(float))


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covs: np.ndarray


def mixture(count, seed=0):
    """Components scattered about 20 centres."""
    rng = np.random.default_rng(seed)
    means = rng.normal(10, 10, (20, 4))[rng.integers(20, size=count)] + rng.normal(size=(count, 4))
    roots = rng.standard_normal((count, 4, 4))
    return Mixture(
        rng.dirichlet(np.ones(count)), means, roots @ roots.transpose(0, 2, 1) / 4 + 0.5 * np.eye(4)
    )


class Track(NamedTuple):
    start: np.ndarray
    y: np.ndarray
    truth: np.ndarray


STEP, READING = np.kron([[1.0, 1], [0, 1]], np.eye(2)), np.eye(2, 4)
MANOEUVRES = [q * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2)) for q in (1e-3, 0.3)]
STAY, OUTLIERS = np.array([[0.98, 0.02], [0.1, 0.9]]), [1.0, 400.0]
SWING_NOISE = [1e-4, 1e-4, 0.04, 0.04]
TURN_NOISE = [1e-3, 1e-3, 1e-3, 1e-4, 1e-4]


def turn(state):
    """One step of (east, north, speed, heading, rate of turn)."""
    east, north, speed, heading, rate = np.moveaxis(state, -1, 0)
    moved = east + speed * np.cos(heading), north + speed * np.sin(heading)
    return np.stack([*moved, 0.99 * speed + 0.03, heading + rate, 0.95 * rate], axis=-1)


def turning(steps, seed=0):
    rng, states = np.random.default_rng(seed), [np.array([0, 0, 3, 0.5, 0])]
    for noise in rng.normal(0, np.sqrt(TURN_NOISE), (steps - 1, 5)):
        states.append(turn(states[-1]) + noise)
    truth = np.array(states)[:, :2]
    return Track(states[0], truth + rng.standard_normal(truth.shape), truth)


def swing(state):
    """One step of a damped pendulum in each of two directions: their angles, then their speeds."""
    angles, speeds = state[..., :2], state[..., 2:]
    return np.concatenate([angles + 0.05 * speeds, 0.97 * speeds - 0.4 * np.sin(angles)], axis=-1)


def swinging(steps, seed=0):
    rng, states = np.random.default_rng(seed), [np.array([1.0, -1, 0, 0])]
    for noise in rng.normal(0, np.sqrt(SWING_NOISE), (steps - 1, 4)):
        states.append(swing(states[-1]) + noise)
    truth = np.array(states)[:, :2]
    return Track(states[0], truth + 0.3 * rng.standard_normal(truth.shape), truth)


def target(steps, outliers, seed=0):
    """It manoeuvres in spells or, if 10% of its readings are ``outliers``, all the time."""
    rng, states, regime = np.random.default_rng(seed), [np.array([0.0, 0, 1, 1])], 0
    for _ in range(steps - 1):
        regime = 1 if outliers else int(rng.random() < STAY[regime, 1])
        states.append(
            STEP @ states[-1] + np.linalg.cholesky(MANOEUVRES[regime]) @ rng.standard_normal(4)
        )
    noise = np.sqrt(np.take(OUTLIERS, outliers * (rng.random((steps, 1)) < 0.1)))
    truth = np.array(states)[:, :2]
    return Track(states[0], truth + noise * rng.standard_normal(truth.shape), truth)


def hand_of(angles):
    first, both = angles[..., 0], angles[..., 0] + angles[..., 1]
    return np.stack([np.cos(first) + 0.7 * np.cos(both), np.sin(first) + 0.7 * np.sin(both)], -1)


def reach(count, seed=0):
    return hand_of(np.random.default_rng(seed).uniform([-3.1, 0.1], [3.1, 3.0], (count, 2)))


class Returns(NamedTuple):
    returns: np.ndarray
    count: int


def volatility(count):
    """The first 200 daily returns of the pound in dollars, in per cent."""
    rates = np.loadtxt(DATA / "series/GBP_vs_USD_9798.txt", skiprows=2, usecols=3, comments="(C)")
    return Returns(100 * np.diff(np.log(rates))[:200], count)


def cloud(count, size, seed=0):
    """Samples and queries from two clusters."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((2, count, size)) + 3 * rng.integers(2, size=(2, count, 1))


def noisy_walk(steps, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.7, steps).cumsum() + rng.normal(0, 1.5, steps)


JOBS = {
    "smoother, state 1, T=1e6": ("smoother", {"state": 1, "obs": 1, "steps": 1_000_000}),
    "smoother, state 4, T=1e5": ("smoother", {"state": 4, "obs": 2, "steps": 100_000}),
    "smoother, state 4, T=1e3": ("smoother", {"state": 4, "obs": 2, "steps": 1_000}),
    "smoother, state 12, T=2e4": ("smoother", {"state": 12, "obs": 4, "steps": 20_000}),
    "smoother, state 4, T=1e6": ("smoother", {"state": 4, "obs": 2, "steps": 1_000_000}),
    **{
        f"varying, state {state}, T={label}": (
            "smoother",
            {"state": state, "obs": obs, "steps": int(float(label)), "varying": True},
        )
        for state, obs, label in [(1, 1, "1e6"), (4, 2, "1e5"), (4, 2, "1e3"), (12, 4, "2e4")]
    },
    "1,000 series, T=1e3": ("smoother", {"state": 2, "obs": 1, "steps": 1_000, "series": 1_000}),
    "grid 300x300": ("grid", {"side": 300}),
    "loop, 2e5 reused factors": ("walk", {"steps": 100_000}),
    "loop, 2e5 new factors": ("varied_walk", {"steps": 100_000}),
    **{f"marginals, {name}": ("network", {"name": name}) for name in EVIDENCE},
    **{
        f"read {name}": ("reading", {"name": name})
        for name in ["munin1", "water", "barley", "diabetes", "pathfinder"]
    },
    **{
        f"{kind}, {states} states, T={label}": (
            kind,
            {"states": states, "steps": int(float(label))},
        )
        for kind in ("hmm", "viterbi")
        for states, label in [(8, "1e6"), (64, "2e4")]
    },
    **{
        f"flooding {mode}, {states} states": (
            "mrf",
            {"side": side, "states": states, "maximise": mode == "max"},
        )
        for side, states in [(200, 2), (100, 16)]
        for mode in ("sum", "max")
    },
    "ldpc, n=1e4": ("ldpc", {"length": 10_002}),
    "mixture, 400 to 20": ("mixture", {"count": 400}),
    "track, swinging": ("swinging", {"steps": 10_000}),
    "track, turning": ("turning", {"steps": 10_000}),
    "track, manoeuvres": ("manoeuvres", {"steps": 10_000, "outliers": False}),
    "track, outliers": ("outliers", {"steps": 10_000, "outliers": True}),
    "arm, 1e4 queries": ("reach", {"count": 10_000}),
    "volatility, 1e5 particles": ("volatility", {"count": 100_000}),
    "volatility, 100 particles": ("volatility", {"count": 100}),
    **{
        f"kde, 1e5 points in {size}-D": ("cloud", {"count": 100_000, "size": size})
        for size in (1, 2, 3, 4)
    },
    "variational, 100 steps": ("short_walk", {"steps": 100}),
    "variational smoother": ("noisy_walk", {"steps": 10_000}),
    "ratings, 300 games": ("settled", {"games": 300}),
    "ratings, football": ("football", {"games": 49_520}),
    "ratings, 1e5 games": ("history", {"games": 100_000}),
    "ratings, 1e6 games": ("history", {"games": 1_000_000}),
}
MAKERS = {
    **{maker.__name__: maker for maker in (smoother, grid, walk, network, hmm, mrf, ldpc)},
    "varied_walk": walk,
    "reading": network,
    "viterbi": hmm,
    **{maker.__name__: maker for maker in (football, history, mixture, swinging, turning, reach)},
    **{maker.__name__: maker for maker in (volatility, cloud, noisy_walk)},
    "short_walk": noisy_walk,
    "manoeuvres": target,
    "outliers": target,
    "settled": history,
}
