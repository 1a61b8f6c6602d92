"""Structural models against statsmodels and a dense regression, and series as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from statsmodels.datasets import nile

import lenticulum as ln
from lenticulum.models import AutoRegression, Level, Matrices, Regression, Season, StateSpace, Trend
from support.structural import dense_evidence

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
FULL = StateSpace(
    Trend(0.1, 0.01) + Season(4, var=0.05) + AutoRegression(coefficients=[0.5, -0.2], var=0.3), 0.5
)


def series(seed, count=120):
    rng = np.random.default_rng(seed)
    y = (rng.normal(0, 0.03, count).cumsum() + rng.normal(0, 0.4, count)).cumsum()
    y += 2 * np.sin(np.arange(count) * np.pi / 6) + rng.normal(0, 0.7, count)
    y[rng.random(count) < 0.05] = np.nan
    return y


def test_the_nile():
    flow = nile.load_pandas().data.set_index("year")["volume"]
    fitted = StateSpace(Level()).fit(flow)
    assert fitted.params == pytest.approx({"level.var": 1469.1, "noise": 15099}, rel=1e-3)
    assert fitted.learned.std_errors == pytest.approx({"level.var": 1280, "noise": 3146}, rel=1e-2)
    assert list(fitted.forecast(flow, 2).mean.index) == [1971, 1972]


STRUCTURES = [
    (Level(), {"level": "llevel"}),
    (Trend() + Season(12), {"level": "lltrend", "seasonal": 12}),
    (
        Trend(0.0) + Season(12, 2),
        {"level": "strend", "freq_seasonal": [{"period": 12, "harmonics": 2}]},
    ),
    (Level() + AutoRegression(2), {"level": "llevel", "autoregressive": 2}),
    (Level() + Regression(), {"level": "llevel", "mle_regression": False}),
]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("components", "options"), STRUCTURES, ids=range(len(STRUCTURES)))
def test_a_fit_is_at_least_as_likely_as_that_of_statsmodels(components, options, seed):
    y = series(seed)
    inputs = (
        np.random.default_rng(9).normal(size=(len(y), 2)) if "mle_regression" in options else None
    )
    theirs = sm.tsa.UnobservedComponents(y, exog=inputs, use_exact_diffuse=True, **options)

    def score(params):
        theirs.update(params)
        shocks = theirs["selection"] @ theirs["state_cov"] @ theirs["selection"].T
        start = theirs.ssm.initialization(model=theirs.ssm)[2]
        loading = theirs["design"][0].T
        return dense_evidence(y, theirs["transition"], shocks, loading, params[0], start)

    fitted = StateSpace(components).fit(y, inputs=inputs)
    ours = fitted.learned.params
    order = sorted(ours, key=lambda name: (name != "noise", name.endswith("coefficients")))
    likelihood = score(np.hstack([ours[name] for name in order]))
    assert fitted.learned.log_evidence == pytest.approx(likelihood, abs=1e-6)
    assert likelihood > score(theirs.fit(disp=False, return_params=True, maxiter=200)) - 1e-5


def test_smoothing_filtering_and_forecasting_agree_with_statsmodels():
    y = series(2)
    theirs = sm.tsa.UnobservedComponents(
        y, "lltrend", seasonal=4, autoregressive=2, use_exact_diffuse=True
    ).smooth([0.5, 0.1, 0.01, 0.05, 0.3, 0.5, -0.2])
    smooth, live, ahead = FULL.smooth(y), FULL.filter(y), FULL.filter(y, predict=True)
    np.testing.assert_allclose(smooth.state.mean, theirs.smoothed_state.T, atol=1e-7)
    np.testing.assert_allclose(smooth["season"].var, theirs.seasonal.smoothed_cov, rtol=1e-6)
    np.testing.assert_allclose(live["trend"].mean[9:], theirs.level.filtered[9:], atol=1e-7)
    np.testing.assert_allclose(ahead.reading.var[9:], theirs.forecasts_error_cov[0, 0, 9:])
    assert live.signal.mean[0] == pytest.approx(y[0])
    assert np.isnan(live["trend"].mean[0])
    assert ahead.reading.var[0] == np.inf
    assert live.log_evidence == pytest.approx(smooth.log_evidence)
    expected = theirs.get_forecast(7).conf_int(alpha=0.1).T
    np.testing.assert_allclose(FULL.forecast(y, 7).interval(0.9), expected)


def test_rows_left_out_are_gaps():
    y = series(3)
    y[[0, -1]], y[40:51] = 1.0, np.nan
    seen = ~np.isnan(y)
    whole, sparse = FULL.smooth(y), FULL.smooth(y[seen], time=np.flatnonzero(seen))
    np.testing.assert_allclose(sparse.state.mean, whole.state.mean[seen], atol=1e-8)
    assert sparse.log_evidence == pytest.approx(whole.log_evidence)


def test_uneven_times_do_not_depend_on_the_rows_between():
    model, rng = StateSpace(Trend(0.1, 0.02) + Season(7.5, 2, 0.01), 0.5), np.random.default_rng(4)
    time, y = np.sort(rng.uniform(0, 50, 120)), series(4)
    time[5] = time[4]
    seen = ~np.isnan(y)
    whole, sparse = model.smooth(y, time=time), model.smooth(y[seen], time=time[seen])
    np.testing.assert_allclose(sparse.signal.var, whole.signal.var[seen])
    walk = StateSpace(Level(1.0), 1.0).smooth([0.0, 1.0], time=[0, 0.25])
    np.testing.assert_allclose(walk.signal.mean, [4 / 9, 5 / 9])


def test_many_series_are_each_their_own():
    frame = pd.DataFrame({name: series(seed) for seed, name in enumerate("abc")})
    for method in (FULL.smooth, FULL.filter, lambda y: FULL.forecast(y, 3).estimates):
        together = method(frame).signal.mean
        np.testing.assert_allclose(together["b"], method(frame["b"]).signal.mean)
        np.testing.assert_allclose(together.T, method(frame.to_numpy().T).signal.mean)


def test_matrices_with_inputs_and_several_readings():
    rng = np.random.default_rng(5)
    step, push, inputs = [[0.9, 0.2], [0.0, 0.7]], [[1.0], [0.5]], rng.normal(size=1500)
    start, noise = ln.Gaussian([0, 0], 1), np.array([[1.0, 0.4], [0.4, 0.5]])
    truth = StateSpace(Matrices(step, [0.3, 0.1], 1, start=start, control=push), noise)
    paths = truth.sample(1500, rng, inputs=inputs)
    shocks = paths.state[1:] - paths.state[:-1] @ np.transpose(step) - inputs[1:, None] * [1, 0.5]
    np.testing.assert_allclose(shocks.var(axis=0), [0.3, 0.1], rtol=0.15)
    open_ = Matrices(step, None, 1, start=start, control=ln.Free(np.zeros((2, 1))))
    learned = StateSpace(open_, ln.Covariance(np.eye(2))).fit(paths.reading, inputs=inputs).learned
    for name, value in {"state.cov": [0.3, 0.1], "state.control": push, "noise": noise}.items():
        assert (np.abs(learned.params[name] - value) < 4 * learned.std_errors[name]).all()


def test_paths_have_the_smoothed_and_forecast_moments():
    y = series(6, 30)
    paths, ahead = FULL.sample(y, 0, 4000, steps=3), FULL.forecast(y, 3)
    np.testing.assert_allclose(paths.signal.std(axis=0)[:30], FULL.smooth(y).signal.std, rtol=0.06)
    np.testing.assert_allclose(paths.reading.std(axis=0)[30:], ahead.std, rtol=0.06)


@pytest.mark.parametrize(
    "index",
    [
        *(
            pd.date_range("2021-01-01", periods=123, freq=f)
            for f in ["D", "B", "W", "MS", "ME", "QE", "YS", "h", "100ms"]
        ),
        *(pd.date_range("2021-03-25", periods=123, freq=f, tz="Europe/Paris") for f in "Dh"),
        pd.period_range("2001-01", periods=123, freq="M"),
        pd.RangeIndex(0, 1230, 10),
    ],
    ids=lambda index: str(getattr(index, "freq", "numbers")),
)
def test_an_index_is_kept_and_continued(index):
    y = series(7)
    y[[0, -1]] = 1.0
    ahead = FULL.forecast(pd.Series(y, index[:120], name="y").dropna(), 3).mean
    assert list(ahead.index) == list(index[120:])
    np.testing.assert_allclose(ahead, FULL.forecast(y, 3).mean)


@pytest.mark.parametrize("frequency", ["BMS", "WOM-3FRI", "2B", "SMS", "100ns"])
def test_an_index_with_a_calendar_of_its_own(frequency):
    index, y = pd.date_range("2021-01-01", periods=123, freq=frequency), series(7)
    ahead = FULL.forecast(pd.Series(y, index[:120]), 3).mean
    assert list(ahead.index) == list(index[120:])
    np.testing.assert_allclose(ahead, FULL.forecast(y, 3).mean)


def test_other_ways_to_give_times():
    y, days = series(7), pd.date_range("2021-03-01", periods=122, tz="Europe/Paris")
    expected, naive = FULL.forecast(y, 2).mean, days.tz_localize(None)[:120]
    zoned = pl.Series(naive.to_numpy()).dt.replace_time_zone("Europe/Paris")
    ahead = FULL.forecast(pl.DataFrame({"t": zoned, "y": y}), 2).mean
    assert ahead["t"].to_list() == list(days[120:])
    np.testing.assert_allclose(ahead["y"], expected)
    for given in (
        pd.DataFrame({"t": naive, "y": y}),
        pd.Series(y, naive.strftime("%Y-%m-%d")).dropna(),
        pd.Series(y, naive - naive[0]).dropna(),
    ):
        np.testing.assert_allclose(np.ravel(FULL.forecast(given, 2).mean), expected)


def test_inputs_are_matched_by_their_times():
    days = pd.date_range("2021-01-01", periods=60)
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), days)
    y, model = (x @ [1, 5]).drop(days[10:13]), StateSpace(Regression(), noise=1e-4)
    weights = model.smooth(y, inputs=x[::-1]).states_of("regression")
    np.testing.assert_allclose(weights.mean[0], [1, 5])
    with pytest.raises(ValueError, match="no row for 2021-03-02"):
        model.forecast(y, 3, inputs=x)


def test_polars():
    y, days = series(8), np.datetime64("2020-01-01") + np.arange(122)
    frame = pl.DataFrame({"day": days[:120], "y": y}).fill_nan(None)
    ahead = FULL.forecast(frame, 2).mean
    assert ahead["day"].to_list() == days[120:].tolist()
    np.testing.assert_allclose(ahead["y"], FULL.forecast(y, 2).mean)
    assert FULL.smooth(frame["y"]).signal.mean.name == "y"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StateSpace(Level()).smooth([1, 2]), "level.var, noise must be given"),
        (lambda: FULL.fit(series(0)), "every parameter is given"),
        (lambda: FULL.smooth([1, np.inf]), "infinite"),
        (lambda: FULL.smooth([1, 2, 3], time=[0, 2, 1]), "row 2 goes backwards"),
        (lambda: FULL.smooth([1, 2, 3], time=[0, 0.5, 2]), "season to have harmonics"),
        (lambda: FULL.smooth([1, 2], inputs=[1, 2]), "no component uses inputs"),
        (lambda: StateSpace(Regression(), 1).forecast([1, 2], 1, inputs=[1, 2]), "3 rows"),
        (lambda: Season(52.18), "needs harmonics"),
        (lambda: AutoRegression(coefficients=[1.0]), "not stationary"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_too_few_readings():
    with pytest.raises(ln.ImproperBeliefError, match="state of level and regression"):
        StateSpace(Level() + Season(4) + Regression()).fit(series(0), inputs=np.ones(120))
    with pytest.raises(ValueError, match="too few data"):
        StateSpace(Trend()).fit([1.0, 2.0])


@pytest.mark.parametrize("step", [2500, 400, 125])
def test_dates_that_are_no_whole_number_of_milliseconds_apart(step):
    time = np.datetime64("2024-05-01T12:00", "us") + step * np.arange(123)
    model, y = StateSpace(Level(0.1), 0.5), series(7)
    ahead = model.forecast(pd.Series(y, time[:120]), 3)
    assert list(ahead.mean.index) == list(pd.DatetimeIndex(time[120:]))
    np.testing.assert_allclose(ahead.var, model.forecast(y, 3).var, rtol=1e-3)
