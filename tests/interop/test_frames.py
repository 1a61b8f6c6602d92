"""Results as data frames, ArviZ data, reprs and notebook tables."""

import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lenticulum as ln
import lenticulum_distributions as ld
from support.routes import ROUTES, ring, walk


@pytest.fixture
def mixed():
    g = ln.FactorGraph()
    g.add(ln.Prior(ln.Normal(7, var=9)), g.variable("a"))
    means = np.arange(12.0).reshape(2, 3, 2)
    g.add(ln.Prior(ln.Gaussian(means, var=[1, 4])), g.variable("v", ln.Real(2), (2, 3)))
    s = g.variable("s", ln.Discrete(["dry", "wet"]), 2)
    g.add(ln.Table([[3, 1], [1, 4]], batch_dims=1), s)
    return g


def test_a_posterior_has_a_row_for_each_coordinate_and_state(mixed):
    frame = ln.infer(mixed).to_frame()
    assert " ".join(frame) == "variable index_0 index_1 coordinate state mean std probability"
    a, v, s = (frame[frame.variable == name] for name in "avs")
    assert_allclose(a[["mean", "std"]], [[7, 3]])
    assert a.index_0.isna().all()
    assert frame.index_0.dtype == frame.coordinate.dtype == "Int64"
    assert_allclose(v["mean"], (6 * v.index_0 + 2 * v.index_1 + v.coordinate).astype(float))
    assert_allclose(v["std"], [1, 2] * 6)
    assert list(zip(s.index_0, s.state, strict=True)) == [
        (i, w) for i in (0, 1) for w in ("dry", "wet")
    ]
    assert_allclose(s.probability, [0.75, 0.25, 0.2, 0.8])


def test_assignments_draws_and_parts(mixed):
    best = ln.most_probable(mixed)
    assert best.to_frame("s").state.tolist() == ["dry", "wet"]
    part = best.to_frame(mixed["v"][1, 1:])
    assert_allclose(
        part[["index_0", "index_1", "value"]], [[1, 1, 8], [1, 1, 9], [1, 2, 10], [1, 2, 11]]
    )
    draws = ln.infer(mixed).sample(0, 5)
    rows = draws.to_frame("v")
    assert_array_equal(
        rows.value, draws["v"][rows.draw, rows.index_0, rows.index_1, rows.coordinate]
    )
    assert_array_equal(draws.to_frame("s").state, draws["s"].ravel())
    assert len(ln.infer(mixed).to_frame(mixed["s"][:0], mixed["v"][:0])) == 0


@pytest.mark.parametrize(
    ("space", "pose", "var", "expected"),
    [
        (ln.SE2(), [1, 2, np.pi / 2], [9, 1, 0.01], {"x": 1, "y": 3, "theta": 0.1}),
        (
            ln.SE3(),
            [1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5],
            [9, 1, 4, 0.01, 0.04, 0.09],
            {"x": 1, "y": 3, "z": 2, "qw": np.nan, "turn_x": 0.1, "turn_z": 0.3},
        ),
        (ln.SO3(), [0, 0, 0, 1], [0.01, 0.04, 0.09], {"qx": np.nan, "turn_y": 0.2}),
    ],
)
def test_a_pose_that_faces_north_is_least_sure_of_y(space, pose, var, expected):
    g = ln.FactorGraph()
    g.add(ln.Prior(ln.Gaussian(pose, var=var, space=space)), g.variable("p", space))
    frame = ln.infer(g).to_frame().set_index("coordinate")
    assert_allclose(frame["mean"][: len(pose)], pose, atol=1e-9)
    assert_allclose(frame["std"][list(expected)], list(expected.values()))


def test_free_and_forgotten_elements_and_matrices():
    g = walk()
    g.forget(g["x"][:2], g["y"][:2])
    g.add(ln.Prior(ln.Normal(3, var=1)), g.variable("z", shape=2)[1])
    frame = ln.infer(g).to_frame()
    x, z = (frame[frame.variable == name] for name in "xz")
    assert x.index_0.tolist() == [2, 3, 4, 5]
    assert_allclose(x["mean"], ln.infer(walk())["x"].mean[2:])
    assert_allclose(z[["mean", "std"]], [[np.nan, np.inf], [3, 1]])
    g, prior = ln.FactorGraph(), ld.Wishart(dof=3, scale=[[2, 1], [1, 4]])
    g.add(ln.Prior(prior), g.variable("w", prior.space))
    assert_allclose(ln.infer(g).to_frame()["mean"], [6, 3, 3, 12])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_summarises_draws(mixed):
    import arviz

    draws = ln.infer(mixed).sample(0, 2000)
    means = arviz.summary(draws.to_arviz(chains=2), kind="stats")["mean"].astype(float)
    assert_allclose(means.iloc[:-2], [7, *range(12)], atol=0.25)
    assert_allclose(means.iloc[-2:], [0.25, 0.8], atol=0.04)
    assert list(arviz.summary(draws.to_arviz(mixed["s"][1:], chains=4)).index) == ["s[1]"]
    with pytest.raises(ValueError, match="3 equal chains"):
        draws.to_arviz(chains=3)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        ln.infer(walk()).to_frame()


def cells(thing):
    page = ElementTree.fromstring(f"<div>{thing._repr_html_()}</div>")
    return [[cell.text for cell in row] for row in page.iter("tr")]


def test_notebook_tables(mixed):
    post = ln.infer(mixed)
    assert [row[-1] for row in cells(post)[1:]] == [
        "7 ± 3",
        "(0 ± 1, 1 ± 2), (2 ± 1, 3 ± 2), (4 ± 1, 5 ± 2), …",
        "dry (0.75), wet (0.8)",
    ]
    assert cells(ln.most_probable(mixed))[-1][-1] == "dry, wet"
    assert ["y", "Real()", "(6,)", "5"] in cells(walk())
    assert ["Table", "x, x", "5"] in cells(ring())
    assert repr(post) == "<Posterior of a, v, s by elimination: exact>"
    assert repr(post.sample(0, 4)) == "<Draws of a, v, s: n=4>"


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_has_tables(route):
    build, options, _ = ROUTES[route]
    post = ln.infer(g := build(), **options)
    assert [row[0] for row in cells(post)[1:]] == list(g) == list(post.to_frame().variable.unique())


def test_names_stay_text_and_sizes_stay_small():
    g, name = ln.FactorGraph(), "<b>&</b>"
    space = ln.Discrete([f"<i>{i}" for i in range(300)])
    for own in [name, "long" * 1000, *map(str, range(200))]:
        g.add(ln.Table(np.ones(300)), g.variable(own, space))
    post = ln.infer(g)
    for thing in (g, post, post.sample(0, 2), ln.most_probable(g)):
        assert cells(thing)[1][0] == name
        assert ["and 182 more"] in cells(thing)
        assert len(thing._repr_html_()) < 15_000
        assert len(repr(thing)) < 120
    assert len(repr(g["long" * 1000])) < 120
