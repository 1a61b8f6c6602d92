"""What the pictures hold is read back from their artists."""

import io
import itertools
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Rectangle
from numpy.testing import assert_allclose
from scipy import stats

import lenticulum as ln
import lenticulum_distributions as ld
from lenticulum import plot
from lenticulum.models import Level, StateSpace
from support.routes import ROUTES, poses, ring, walk


@pytest.fixture
def ax():
    return Figure().add_subplot()


def band_at(ax, time):
    corners = np.vstack([path.vertices for path in ax.collections[0].get_paths()])
    heights = corners[corners[:, 0] == time, 1]
    return np.array([heights.min(), heights.max()])


MIXTURE = ln.mix([ln.Normal(-2, var=1), ln.Normal(3, var=4)], [1, 3])
LEVELS = np.linspace(0, 1, 1001)


@pytest.mark.parametrize(
    ("belief", "cdf", "tolerance"),
    [
        (ln.Normal(1, var=4), stats.norm(1, 2).cdf, 1e-9),
        (MIXTURE, lambda x: (stats.norm.cdf(x, -2) + 3 * stats.norm.cdf(x, 3, 2)) / 4, 1e-9),
        (ln.SampleBelief(LEVELS, LEVELS), np.square, 0.005),
        (ln.combine(ld.as_belief(stats.expon()), ln.Normal(1, var=1)), stats.halfnorm.cdf, 0.005),
        (ld.Gamma(shape=2, rate=3), stats.gamma(2, scale=1 / 3).cdf, 0.02),
    ],
)
def test_a_band_runs_between_quantiles(ax, belief, cdf, tolerance):
    assert plot.draw_belief(belief.broadcast_to((2,)), probability=0.8, ax=ax) is ax
    assert_allclose(cdf(band_at(ax, 1)), [0.1, 0.9], atol=tolerance)
    assert_allclose(ax.lines[0].get_ydata(), belief.mean)


def test_a_track_keeps_its_times_and_its_gaps(ax):
    data = pd.DataFrame({"a": [1.0, 2, 3], "b": [np.nan, 5, 7]}, index=[10, 20, 30])
    track = StateSpace(Level(1), noise=1).filter(data).signal
    plot.draw_band(track, coordinate=1, ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), [[10, np.nan], [20, 5], [30, 5 + 4 / 3]])
    assert_allclose(band_at(ax, 20), stats.norm(5).interval(0.95))


def test_an_ellipse_is_a_contour_that_holds_its_probability(ax):
    cov = np.array([[4, 0, 1.5], [0, 1, 0], [1.5, 0, 1]])
    plot.draw_belief(ln.Gaussian([1, 2, 3], cov), probability=0.9, coordinates=(2, 0), ax=ax)
    offsets = ax.collections[0].get_paths()[0].vertices - [3, 1]
    squares = (offsets @ np.linalg.inv([[1, 1.5], [1.5, 4]]) * offsets).sum(axis=1)
    assert_allclose(stats.chi2(2).cdf(squares), 0.9)


def test_a_pose_turns_its_ellipse_and_its_arrow(ax):
    plot.draw_belief(ln.Gaussian([0, 0, np.pi / 2], var=[9, 1, 0.01], space=ln.SE2()), ax=ax)
    ellipse, arrow = ax.collections
    width, height = np.ptp(ellipse.get_paths()[0].vertices, axis=0)
    assert_allclose([height / width, *arrow.U, *arrow.V], [3, 0, 1], atol=1e-9)
    post = ln.infer(poses())
    assert len(plot.draw_belief(post["x"], ax=Figure().gca()).collections[0].get_paths()) == 4


def test_a_density_does_not_miss_a_narrow_component(ax):
    plot.draw_belief(ln.mix([ln.Normal(0, var=100), ln.Normal(1, var=1e-6)], [1, 1]), ax=ax)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, (stats.norm.pdf(x, 0, 10) + stats.norm.pdf(x, 1, 1e-3)) / 2)
    assert y.max() > 199


def test_point_masses_are_lines(ax):
    plot.draw_belief(ln.mix([ln.DiracBelief(-4.0), ln.DiracBelief(7.0)], [1, 3]), ax=ax)
    assert_allclose([line[1] for line in ax.collections[0].get_segments()], [[-4, 0.25], [7, 0.75]])
    assert ax.get_xlim()[0] < -4 < 7 < ax.get_xlim()[1]


def test_mixtures_and_particles_show_their_weights(ax):
    plot.draw_belief(ln.mix([ln.Gaussian([0, 0], 1), ln.Gaussian([3, 0], 1)], [4, 1]), ax=ax)
    plot.draw_belief(ln.SampleBelief([[0, 1], [2, 3]], [1, 3]), ax=ax)
    shades, areas = ax.collections[0].get_facecolors()[:, 3], ax.collections[1].get_sizes()
    assert_allclose([shades[0] / shades[1], areas[1] / areas[0]], [4, 3])


def test_tables(ax):
    plot.draw_belief(ln.CategoricalBelief([1, 3]), ax=ax)
    assert_allclose([bar.get_height() for bar in ax.patches], [0.25, 0.75])
    plot.draw_belief(ln.BernoulliBelief([0.1, 0.2, 0.7]), ax=ax)
    assert_allclose(ax.images[0].get_array()[1], [0.1, 0.2, 0.7])


def test_convergence_shows_each_sweep(ax):
    sweeps = []
    ln.infer(ring(), schedule=ln.FloodingSchedule(), callback=sweeps.append)
    assert plot.draw_convergence(sweeps, ax=ax) is ax
    assert_allclose(ax.lines[0].get_xydata(), [sweep[:2] for sweep in sweeps])


@pytest.mark.parametrize("route", ["flooding", "expectation", "descent", "conjugate"])
def test_a_result_has_the_history_of_its_run(ax, route):
    build, options, _ = ROUTES[route]
    told = []
    post = ln.infer(build(), callback=told.append, **options)
    assert [sweep.number for sweep in post.history] == list(range(1, post.sweeps + 1))
    assert set(post.history) <= set(told)
    assert post.history[-1].distance <= 1e-6
    assert len(plot.draw_convergence(post, ax=ax).lines[0].get_xdata()) == post.sweeps > 1


def test_a_million_elements_are_one_plate(ax):
    assert plot.draw_graph(walk(10**6), ax=ax) is ax
    texts = {text.get_text() for text in ax.texts}
    assert {"x", "y", "1,000,000", "[0]", "[:-1]", "[1:]", "LinearGaussian ×999,999"} < texts
    assert [type(patch) for patch in ax.patches].count(Rectangle) == 1


def test_the_nodes_of_a_network_do_not_overlap(ax):
    g, rng = ln.FactorGraph(), np.random.default_rng(0)
    nodes = [g.variable(f"quantity {i}", ln.Discrete(2)) for i in range(40)]
    for i, node in enumerate(nodes):
        parents = [nodes[p] for p in rng.choice(i, min(i, 1 + i % 2), replace=False)]
        g.add(ln.Conditional(np.full((2,) * (len(parents) + 1), 0.5)), *parents, node)
    boxes = [p.get_bbox() for p in plot.draw_graph(g, ax=ax).patches if type(p) is FancyBboxPatch]
    assert len(boxes) == 80
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert len(plot.draw_graph(g, around=nodes[-1], ax=Figure().gca()).texts) == 4


def test_names_are_not_formulas():
    name, g = r"_$\nonsense$", ln.FactorGraph()
    g.add(ln.Table([1, 2]), g.variable(name, ln.Discrete([name, "b"])))
    left, right = (figure := Figure()).subplots(2)
    plot.draw_graph(g, ax=left)
    plot.draw_belief(ln.infer(g)[name], label=name, ax=right).legend()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert svg.getvalue().count(f"{name}</text>") == 3


@pytest.mark.parametrize(
    ("draw", "belief", "message"),
    [
        (plot.draw_band, ln.Gaussian(np.zeros((3, 2)), 1), "coordinate="),
        (plot.draw_band, ln.Normal(0, var=1), "one batch axis"),
        (plot.draw_density, ln.uninformative(1), "limits="),
        (plot.draw_ellipses, ln.Normal(0, var=1), "not two axes"),
        (plot.draw_table, ln.Normal(0, var=1), "no table"),
    ],
)
def test_the_wrong_picture_is_refused(ax, draw, belief, message):
    with pytest.raises(ValueError, match=message):
        draw(belief, ax=ax)
    assert not ax.has_data()


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("matplotlib")]:
        monkeypatch.setitem(sys.modules, name, None)
    for draw, thing in [(plot.draw_graph, walk()), (plot.draw_belief, MIXTURE)]:
        with pytest.raises(ImportError, match=r"lenticulum\[plot\]"):
            draw(thing)


def test_awkward_densities_stay_readable():
    def drawn(belief):
        return plot.draw_belief(belief, ax=Figure().add_subplot())

    bars = drawn(ld.as_belief(stats.poisson(3))).patches
    assert_allclose([bar.get_height() for bar in bars[:5]], stats.poisson(3).pmf(range(5)))
    heights = drawn(ld.as_belief(stats.cauchy())).lines[0].get_ydata()
    assert heights.max() == pytest.approx(1 / np.pi, rel=0.01)
    assert drawn(ld.Gamma(shape=0.5, rate=2)).lines[0].get_ydata().max() < 20
    spiked = drawn(ln.mix([ln.Normal(0, 1), ln.DiracBelief(2.0)], [3, 1]))
    assert spiked.lines[0].get_ydata().max() == pytest.approx(0.75 * stats.norm.pdf(0), rel=1e-3)
    assert_allclose(spiked.collections[0].get_segments(), [[[2, 0], [2, 0.25]]])


def test_a_band_over_a_column_of_dates_and_round_the_wrap(ax):
    dates = pd.Series(pd.date_range("2020-01-01", periods=3))
    plot.draw_band(ln.Gaussian([3.0, 3.2, 3.4], 0.01, space=ln.Angle()), dates, ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), [3.0, 3.2, 3.4])
